package object

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

const (
	annotationHelmNamespace = "meta.helm.sh/release-namespace"
	// largestRelease is far above what fits, compressed, in a Secret's 1 MiB.
	largestRelease = 64 << 20
)

// isRelease recognises the Secret or ConfigMap in which Helm records one revision of a release.
func isRelease(item Item) bool {
	id := item.Type.ID()
	return (id == Secrets || id == ConfigMaps) && item.labels()["owner"] == "helm" && at(item.Object, "data")["release"] != nil
}

// mapRelease moves a record to its new namespace. Helm upgrades and deletes whatever a record lists,
// so it keeps only the objects that move too: the others may be the original release's.
func (m Mapping) mapRelease(encoded, namespace string) (string, error) {
	release, err := decodeRelease(encoded)
	if err != nil {
		return "", err
	}
	rename(release, "namespace", m.Namespaces)
	for _, holder := range append(each(release, "hooks"), release) {
		if holder["manifest"], err = m.mapManifest(text(holder, "manifest"), namespace); err != nil {
			return "", err
		}
	}
	dropIf(release, "hooks", func(hook any) bool {
		holder, _ := hook.(fields)
		return text(holder, "manifest") == ""
	})
	return encodeRelease(release)
}

func (m Mapping) mapManifest(manifest, namespace string) (string, error) {
	var mapped strings.Builder
	for documents := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(manifest))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return mapped.String(), nil
		}
		item := Item{Unstructured: &unstructured.Unstructured{}}
		if err := errors.Join(err, utilyaml.Unmarshal(document, &item.Object)); err != nil {
			return "", err
		}
		if item.Type = m.namespacedType(item); item.Type == nil || !m.Renames(cmp.Or(item.GetNamespace(), namespace)) {
			continue
		}
		m.mapFields(item)
		if document, err = yaml.Marshal(item.Object); err != nil {
			return "", err
		}
		fmt.Fprintf(&mapped, "---\n%s", document)
	}
}

// namespacedType returns the kind of a manifest's object, if that is known to be namespaced.
func (m Mapping) namespacedType(item Item) *Type {
	kind := item.GroupVersionKind()
	// Hooks are mostly Jobs and pods that have finished, of which a backup holds none.
	known := append([]*Type{{Group: "batch", Resource: "jobs", Kind: "Job", Namespaced: true}, {Resource: Pods, Kind: "Pod", Namespaced: true}}, m.Types...)
	if i := slices.IndexFunc(known, func(t *Type) bool { return t.Namespaced && t.Group == kind.Group && t.Kind == kind.Kind }); i >= 0 {
		return known[i]
	}
	return nil
}

// decodeRelease reads JSON that is gzipped, and then in base64.
func decodeRelease(encoded string) (fields, error) {
	zip, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(encoded)))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(zip, largestRelease+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > largestRelease:
		return nil, fmt.Errorf("it unpacks to more than %d MiB", largestRelease>>20)
	}
	var release fields
	if err := json.Unmarshal(data, &release); err != nil || release == nil {
		return nil, errors.New("it holds no JSON object")
	}
	return release, nil
}

func encodeRelease(release fields) (string, error) {
	var packed bytes.Buffer
	zip, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return "", err
	}
	err = errors.Join(json.NewEncoder(zip).Encode(release), zip.Close())
	return base64.StdEncoding.EncodeToString(packed.Bytes()), err
}
