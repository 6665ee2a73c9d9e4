package engine

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// dropUnavailable removes the kinds that cannot be listed, if every watch of them is optional.
func dropUnavailable(ctx context.Context, live client.Client, kinds map[reflect.Type][]subscription) error {
	for kind, subs := range kinds {
		if slices.ContainsFunc(subs, func(s subscription) bool { return !s.Optional }) {
			continue
		}
		gvk, err := live.GroupVersionKindFor(subs[0].Object)
		if err != nil {
			return err
		}
		probe := &metav1.PartialObjectMetadataList{}
		probe.SetGroupVersionKind(gvk.GroupVersion().WithKind(gvk.Kind + "List"))
		switch err := live.List(ctx, probe, client.Limit(1)); {
		case meta.IsNoMatchError(err), apierrors.IsNotFound(err), apierrors.IsForbidden(err):
			delete(kinds, kind)
		case err != nil:
			return fmt.Errorf("look for kind %s: %w", gvk.Kind, err)
		}
	}
	return nil
}
