package install

import (
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-grove/grove/internal/engine"
	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/version"
)

// The label on everything that install writes. A CRD without it is another
// operator's. It is not managed-by, which Helm and others overwrite.
const (
	LabelInstalledBy = "grove.io/installed-by"
	InstalledBy      = "kubectl-grove"
)

// annotationRelease, on a CRD, names the release that wrote it. The settings do too, but uninstall removes those and keeps the CRDs.
const annotationRelease = "grove.io/release"

// annotationHelmPolicy, set to keep, has Helm leave an object in place when its release drops it or is uninstalled.
const annotationHelmPolicy = "helm.sh/resource-policy"

func ownMeta(namespace, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: map[string]string{LabelInstalledBy: InstalledBy}}
}

func ours(obj metav1.Object) bool {
	return obj.GetLabels()[LabelInstalledBy] == InstalledBy
}

// CRDNames lists a plugin's. It goes by the files' names, GROUP_PLURAL.yaml, which spares every reconciler the parsing of large schemas.
func CRDNames(plugin engine.Plugin) []string {
	files, _ := fs.Glob(plugin.CRDs, "crds/*.yaml") // the pattern is valid
	var names []string
	for _, file := range files {
		group, plural, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(file, "crds/"), ".yaml"), "_")
		names = append(names, plural+"."+group)
	}
	return names
}

// readCRD does without the Go type, which is slow for a large schema, and whose bounds are floats where the server's answer has integers.
func readCRD(plugin engine.Plugin, name string) (*unstructured.Unstructured, error) {
	plural, group, _ := strings.Cut(name, ".")
	data, err := fs.ReadFile(plugin.CRDs, "crds/"+group+"_"+plural+".yaml")
	crd := &unstructured.Unstructured{}
	if err == nil {
		err = yaml.Unmarshal(data, crd)
	}
	if err != nil {
		return nil, fmt.Errorf("read the built-in CRD %s: %w", name, err)
	}
	// Pruning a CRD deletes every job of its kind.
	annotations := kube.Merge(crd.GetAnnotations(), map[string]string{
		"argocd.argoproj.io/sync-options":   "Prune=false,Delete=false,ServerSideApply=true",
		"kustomize.toolkit.fluxcd.io/prune": "disabled",
		annotationHelmPolicy:                "keep",
		annotationRelease:                   version.String(),
	})
	if len(plugin.Finalizers) > 0 {
		annotations[annotationFinalizers] = strings.Join(plugin.Finalizers, " ")
	}
	crd.SetAnnotations(annotations)
	crd.SetLabels(map[string]string{LabelInstalledBy: InstalledBy})
	return crd, nil
}

// Survey is how some plugins stand with the CRDs of a cluster.
type Survey struct {
	// Usable plugins meet no CRD of another operator, and need no plugin that does.
	Usable []engine.Plugin
	// Off says, for each of the others, why it is turned off.
	Off []string
	// BesideKueue says that Kueue is installed, and Yielded says so for each plugin that is off for that reason.
	BesideKueue bool
	Yielded     []string
	// Missing names the usable plugins' CRDs that are not installed.
	Missing []string
	// Releases are those that wrote the usable plugins' CRDs, as far as the CRDs say.
	Releases []string
}

// SurveyCRDs finds out which of the plugins can work in a cluster.
func SurveyCRDs(ctx context.Context, reader client.Reader, plugins []engine.Plugin) (Survey, error) {
	own, err := ownCRDs(ctx, reader)
	if err != nil {
		return Survey{}, err
	}
	foreign, missing, releases := map[string][]string{}, map[string][]string{}, map[string][]string{}
	for _, plugin := range plugins {
		for _, name := range CRDNames(plugin) {
			crd := own[name]
			if crd == nil {
				crd, err = crdMetadata(ctx, reader, name)
			}
			switch {
			case err != nil:
				return Survey{}, err
			case crd == nil:
				missing[plugin.Title()] = append(missing[plugin.Title()], name)
			case !ours(crd):
				foreign[plugin.Title()] = append(foreign[plugin.Title()], name)
			case crd.Annotations[annotationRelease] != "":
				releases[plugin.Title()] = append(releases[plugin.Title()], crd.Annotations[annotationRelease])
			}
		}
	}
	served := map[string]bool{}
	for _, names := range foreign {
		for _, name := range names {
			served[name] = true
		}
	}
	kueue, err := HasKueueCRD(ctx, reader)
	if err != nil {
		return Survey{}, err
	}
	s := Survey{BesideKueue: kueue}
	for _, plugin := range plugins {
		needed := slices.IndexFunc(plugin.Needs, func(name string) bool { return len(foreign[name]) > 0 })
		switch {
		case plugin.YieldsToKueue && kueue:
			s.Yielded = append(s.Yielded, fmt.Sprintf("plugin %s is off: Kueue is installed, and serves the queues", plugin.Title()))
		case plugin.YieldsToKueue && len(foreign[plugin.Title()]) > 0:
			s.Yielded = append(s.Yielded, fmt.Sprintf("plugin %s is off: Kueue installed %s", plugin.Title(), kube.Some(foreign[plugin.Title()])))
		case len(foreign[plugin.Title()]) > 0:
			s.Off = append(s.Off, fmt.Sprintf("plugin %s is off, and its CRDs are left unchanged: another operator installed %s", plugin.Title(), strings.Join(foreign[plugin.Title()], ", ")))
		case needed >= 0:
			s.Off = append(s.Off, fmt.Sprintf("plugin %s is off: it needs plugin %s, whose CRDs are another operator's", plugin.Title(), plugin.Needs[needed]))
		case plugin.Wraps != "" && !served[plugin.Wraps]:
			s.Off = append(s.Off, fmt.Sprintf("plugin %s is off: nothing serves %s", plugin.Title(), plugin.Wraps))
		default:
			for _, name := range CRDNames(plugin) {
				served[name] = true
			}
			s.Usable, s.Missing = append(s.Usable, plugin), append(s.Missing, missing[plugin.Title()]...)
			s.Releases = append(s.Releases, releases[plugin.Title()]...)
		}
	}
	return s, nil
}

// Installed returns the usable plugins that have all their CRDs, and an error if another one lacks any.
func (s Survey) Installed() ([]engine.Plugin, error) {
	var installed []engine.Plugin
	for _, plugin := range s.Usable {
		switch missing := kube.Filter(CRDNames(plugin), func(name string) bool { return slices.Contains(s.Missing, name) }); {
		case len(missing) == 0:
			installed = append(installed, plugin)
		case !plugin.YieldsToKueue:
			return nil, fmt.Errorf("CRD %s is missing: %w", missing[0], kube.ErrNotInstalled)
		}
	}
	return installed, nil
}

// ownCRDs returns those that install wrote by name, or none if the user may not list them. The API server
// answers a list from its cache, whereas for a get it reads and decodes the whole schema, even to return only the metadata.
func ownCRDs(ctx context.Context, reader client.Reader) (map[string]*metav1.PartialObjectMetadata, error) {
	list := &metav1.PartialObjectMetadataList{}
	list.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind(kindCRD + "List"))
	if err := reader.List(ctx, list, client.MatchingLabels{LabelInstalledBy: InstalledBy}); err != nil && !kube.Denied(err) {
		return nil, fmt.Errorf("list CRDs: %w", err)
	}
	own := map[string]*metav1.PartialObjectMetadata{}
	for _, crd := range kube.Pointers(list.Items) {
		own[crd.Name] = crd
	}
	return own, nil
}

// crdMetadata returns nil for a CRD that does not exist.
func crdMetadata(ctx context.Context, reader client.Reader, name string) (*metav1.PartialObjectMetadata, error) {
	crd := &metav1.PartialObjectMetadata{}
	crd.SetGroupVersionKind(apiextensionsv1.SchemeGroupVersion.WithKind(kindCRD))
	err := reader.Get(ctx, client.ObjectKey{Name: name}, crd)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("read CRD %s: %w", name, err)
	} else if err != nil {
		crd = nil
	}
	return crd, nil
}
