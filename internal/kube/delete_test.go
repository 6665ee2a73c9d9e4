package kube

import (
	"context"
	"errors"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

type refusingDeletes struct {
	client.Client
	err error
}

func (c refusingDeletes) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	return c.err
}

func TestDeleteSucceedsOnlyIfTheObjectHasGone(t *testing.T) {
	pods := corev1.Resource("pods")
	tests := map[string]struct {
		err  error
		gone bool
	}{
		"not found":                {apierrors.NewNotFound(pods, "p"), true},
		"a successor has its name": {apierrors.NewConflict(pods, "p", errors.New("the UID in the precondition (1234) does not match the UID in record (5678)")), true},
		"any other conflict":       {apierrors.NewConflict(pods, "p", errors.New("the object has been modified")), false},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) {
			err := Delete(t.Context(), refusingDeletes{err: tc.err}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "p", UID: "1234"}})
			if (err == nil) != tc.gone {
				t.Errorf("got %v", err)
			}
		})
	}
}
