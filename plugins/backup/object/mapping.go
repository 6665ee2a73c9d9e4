package object

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Mapping renames, from the backup's names to the cluster's.
type Mapping struct{ Namespaces, StorageClasses map[string]string }

// ParseMapping reads the OLD:NEW pairs of the two flags.
func ParseMapping(namespaces, storageClasses []string) (m Mapping, err error) {
	if m.Namespaces, err = parsePairs("--map-namespace", namespaces, validation.IsDNS1123Label); err != nil {
		return m, err
	}
	m.StorageClasses, err = parsePairs("--map-storage-class", storageClasses, validation.IsDNS1123Subdomain)
	return m, err
}

func parsePairs(flag string, pairs []string, faults func(string) []string) (map[string]string, error) {
	names := map[string]string{}
	for _, pair := range pairs {
		from, to, _ := strings.Cut(strings.Replace(strings.TrimSpace(pair), "=", ":", 1), ":")
		if len(faults(from))+len(faults(to)) > 0 {
			return nil, fmt.Errorf("%s=%q: give two valid names, as OLD:NEW", flag, pair)
		}
		if other, ok := names[from]; ok && other != to {
			return nil, fmt.Errorf("%s maps %s to both %s and %s; choose one", flag, from, other, to)
		}
		names[from] = to
	}
	return names, nil
}

// Namespace returns the new name of a namespace.
func (m Mapping) Namespace(name string) string {
	if renamed, ok := m.Namespaces[name]; ok {
		return renamed
	}
	return name
}

// Ref returns where an object goes.
func (m Mapping) Ref(ref Ref) Ref {
	if ref.Resource == Namespaces {
		ref.Name = m.Namespace(ref.Name)
	}
	ref.Namespace = m.Namespace(ref.Namespace)
	return ref
}

// Apply renames within an object.
func (m Mapping) Apply(item Item) {
	if len(m.Namespaces)+len(m.StorageClasses) == 0 {
		return
	}
	spec := item.spec()
	holders := []fields{at(item.Object, "metadata")}
	switch item.Type.ID() {
	case Namespaces:
		item.SetName(m.Namespace(item.GetName()))
	case RoleBindings, ClusterBindings:
		for _, subject := range each(item.Object, "subjects") {
			holders = append(holders, subject)
			m.renameAccount(subject)
		}
	case Volumes:
		holders = append(holders, at(spec, "claimRef"))
		rename(spec, "storageClassName", m.StorageClasses)
	case Claims:
		rename(spec, "storageClassName", m.StorageClasses)
	case "statefulsets.apps":
		for _, template := range each(spec, "volumeClaimTemplates") {
			rename(at(template, "spec"), "storageClassName", m.StorageClasses)
		}
	case APIServices:
		holders = append(holders, at(spec, "service"))
	case CRDs:
		holders = append(holders, at(spec, "conversion", "webhook", "clientConfig", "service"))
	case "mutatingwebhookconfigurations.admissionregistration.k8s.io", "validatingwebhookconfigurations.admissionregistration.k8s.io":
		for _, webhook := range each(item.Object, "webhooks") {
			holders = append(holders, at(webhook, "clientConfig", "service"))
		}
	}
	for _, holder := range holders {
		rename(holder, "namespace", m.Namespaces)
	}
}

func rename(holder fields, key string, names map[string]string) {
	if renamed, ok := names[text(holder, key)]; ok {
		holder[key] = renamed
	}
}

// renameAccount covers the user and group names that stand for ServiceAccounts.
func (m Mapping) renameAccount(subject fields) {
	parts := strings.Split(text(subject, "name"), ":")
	if len(parts) >= 3 && parts[0] == "system" && (parts[1] == "serviceaccount" || parts[1] == "serviceaccounts") {
		parts[2] = m.Namespace(parts[2])
		subject["name"] = strings.Join(parts, ":")
	}
}

// Leftovers names the fields of a mapped, portable object that still seem to point at an old namespace.
func (m Mapping) Leftovers(item Item) []string {
	var notes []string
	for old, renamed := range m.Namespaces {
		// A name that another namespace takes over cannot be told from that one.
		if old == renamed || slices.Contains(slices.Collect(maps.Values(m.Namespaces)), old) {
			continue
		}
		eachString("", "", item.Object, func(path, key, value string) {
			if item.Type.ID() == Secrets && strings.HasPrefix(path, "data") {
				decoded, _ := base64.StdEncoding.DecodeString(value) // the server has checked it
				value = string(decoded)
			}
			if key != corev1.LastAppliedConfigAnnotation && ((key == "namespace" && value == old) || hasDNSLabel(value, old)) {
				notes = append(notes, fmt.Sprintf("%s still names namespace %s", path, old))
			}
		})
	}
	slices.Sort(notes)
	return notes
}

// hasDNSLabel finds SERVICE.NAMESPACE.svc, and SERVICE.NAMESPACE with nothing after it but a port or path.
func hasDNSLabel(value, namespace string) bool {
	for _, rest := range strings.Split(value, "."+namespace)[1:] {
		if rest == "" || strings.HasPrefix(rest, ".svc") || strings.ContainsAny(rest[:1], ":/\"', \r\n") {
			return true
		}
	}
	return false
}

func eachString(path, key string, value any, visit func(path, key, value string)) {
	switch value := value.(type) {
	case string:
		visit(path, key, value)
	case []any:
		for i, element := range value {
			eachString(fmt.Sprintf("%s[%d]", path, i), key, element, visit)
		}
	case fields:
		for key, child := range value {
			eachString(join(path, key), key, child, visit)
		}
	}
}
