package cli

import (
	"errors"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/podgangset"
)

// Upgrade turns a PodGangSet into a PodCliqueSet, and returns any other document as it is. It refuses
// a kind that the API group does not have, since no other operator adds kinds to that group.
func (Kind) Upgrade(doc manifest.Document) (manifest.Document, error) {
	old := doc.Object
	known := []string{api.KindSet, api.KindGroup, api.KindClique, podgangset.Kind, "ClusterTopology", "ClusterTopologyBinding"}
	switch kind := old.GroupVersionKind(); {
	case kind.Group == api.Group && !slices.Contains(known, kind.Kind):
		return doc, doc.Locate(field.NotSupported(field.NewPath("kind"), kind.Kind, []string{api.KindSet}))
	case kind != api.GroupVersion().WithKind(podgangset.Kind):
		return doc, nil
	}
	set, warnings, err := podgangset.Convert(old)
	if err != nil {
		errs := kube.Flatten(err)
		for i, one := range errs {
			if invalid := (*field.Error)(nil); errors.As(one, &invalid) {
				errs[i] = doc.Locate(invalid)
			}
		}
		return doc, errors.Join(errs...)
	}
	for _, warning := range warnings {
		doc.Warnings = append(doc.Warnings, doc.At(warning.Path, warning.Text))
	}
	return doc.Rewritten(set, func(path string) string { return podgangset.OldPath(old, path) }), nil
}
