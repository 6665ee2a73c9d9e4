package workload

import (
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-grove/grove/internal/kube"
)

func TestOwnershipGoesByKindNameAndUID(t *testing.T) {
	kind := func(name string) schema.GroupVersionKind {
		return schema.GroupVersionKind{Group: "example.com", Version: "v1", Kind: name}
	}
	object := func(name string, uid types.UID) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, UID: uid}}
	}
	child := func(name, ownerKind, owner string, uid types.UID) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, OwnerReferences: kube.OwnedBy(object(owner, uid), kind(ownerKind))}}
	}
	names := func(objects []client.Object) (names []string) {
		for _, obj := range objects {
			names = append(names, obj.GetName())
		}
		return names
	}

	o := NewOwnership(object("job", "1"), kind("Set"))
	AddOwners(o, kind("Clique"), map[string]*corev1.Pod{"clique": object("clique", "2")})
	owned := Owned(o, []*corev1.Pod{
		child("of-job", "Set", "job", "1"),
		child("of-clique", "Clique", "clique", "2"),
		child("of-earlier-job", "Set", "job", "0"),
		child("of-gone-clique", "Clique", "gone", "3"),
		child("of-namesake", "Training", "job", "4"),
		child("of-other-job", "Set", "other", "5"),
		object("orphan", "6"),
	})
	if got := slices.Sorted(maps.Keys(owned)); !slices.Equal(got, []string{"of-clique", "of-job"}) {
		t.Errorf("owned: %v", got)
	}
	if got := names(o.Leftovers); !slices.Equal(got, []string{"of-earlier-job", "of-gone-clique"}) {
		t.Errorf("leftovers: %v", got)
	}
	if got := names(o.Orphans); !slices.Equal(got, []string{"orphan"}) {
		t.Errorf("orphans: %v", got)
	}
}
