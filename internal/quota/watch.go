package quota

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// TicketChanged picks the updates of a gang that may let those behind it go on.
func TicketChanged(before, after client.Object) bool {
	return before.GetAnnotations()[AnnotationTicket] != after.GetAnnotations()[AnnotationTicket]
}

// BehindTicket names a gang's neighbours only if they may have been letting it go first.
func BehindTicket(neighbours func(context.Context, client.Object) []client.ObjectKey) func(context.Context, client.Object) []client.ObjectKey {
	return func(ctx context.Context, gang client.Object) []client.ObjectKey {
		if gang.GetAnnotations()[AnnotationTicket] == "" {
			return nil
		}
		return neighbours(ctx, gang)
	}
}

// Peers returns what Gate.Create calls to list a namespace's gangs, of which list is an empty one.
func Peers(ctx context.Context, reader client.Reader, list client.ObjectList, namespace string) func() ([]client.Object, error) {
	return func() (gangs []client.Object, err error) {
		if err := reader.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		err = meta.EachListItem(list, func(item runtime.Object) error {
			if gang, ok := item.(client.Object); ok {
				gangs = append(gangs, gang)
			}
			return nil
		})
		return gangs, err
	}
}
