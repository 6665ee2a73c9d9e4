package cli

import (
	"errors"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/internal/kube/manifest"
	"github.com/kubectl-grove/grove/plugins/cliques/api"
	"github.com/kubectl-grove/grove/plugins/cliques/podgangset"
)

// Upgrade turns a PodGangSet into a PodCliqueSet, and returns any other document as it is.
func (Kind) Upgrade(doc manifest.Document) (manifest.Document, error) {
	old := doc.Object
	if old.GroupVersionKind() != api.GroupVersion().WithKind(podgangset.Kind) {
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
