package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubectl-grove/grove/internal/kube"
	"github.com/kubectl-grove/grove/plugins/backup/object"
)

// task is a step, with its object as the backup has it and as it is to be.
type task struct {
	*step
	saved, wanted object.Item
	// ownerless says that the owners that it had are all yet to be restored.
	ownerless bool
}

func (r *run) prepare(ctx context.Context, s *step) (t task, err error) {
	t.step, s.Notes = s, nil
	if s.entry == nil {
		t.saved, err = object.Decode(&object.Type{Version: "v1", Resource: object.Namespaces, Kind: "Namespace"}, fmt.Appendf(nil, `{"metadata":{"name":%q}}`, s.Name))
		t.wanted = t.saved
		return t, err
	}
	if t.saved, err = r.backup.Item(s.entry); err != nil {
		return t, err
	}
	t.wanted = r.kinds.Portable(t.saved, r.Keep)
	if err := cmp.Or(r.Mapping.Apply(t.wanted), r.ungate(t.wanted)); err != nil {
		return t, err
	}
	s.Notes, s.awaitable = r.Mapping.Leftovers(t.wanted), r.kinds.Awaitable(t.saved)
	if b := s.binding; b != nil && b.holder == s {
		object.SetBacking(t.wanted, b.target.Name)
	} else if b != nil {
		t.wanted.SetName(s.Name)
	}
	if value, ok := t.wanted.GetAnnotations()[kube.AnnotationPaused]; value == object.Restoring {
		// The backup was made in the middle of another restore.
		setPause(t.wanted, nil)
	} else if ok {
		s.unpaused = &value
	}
	err = r.relink(ctx, t)
	t.ownerless = r.linksLate(s) && len(t.wanted.GetOwnerReferences()) == 0
	return t, err
}

// relink points each owner reference at the owner's new UID. With the old one, the garbage collector would delete the object.
func (r *run) relink(ctx context.Context, t task) error {
	var links []metav1.OwnerReference
	for _, link := range t.entry.Owners {
		var err error
		saved := link.UID
		if owner := r.byUID[link.UID]; owner != nil && (owner.level < t.level || r.releasing) && owner.uid != "" {
			link.UID = owner.uid
		} else if link.UID, err = r.findOwner(ctx, t.Namespace, link); err != nil {
			return err
		}
		if link.Kind == "Namespace" {
			link.Name = r.Mapping.Namespace(link.Name)
		}
		if link.UID != "" {
			links = append(links, link)
			object.ReplaceOwnerUID(t.wanted, saved, link.UID)
		} else if !r.linksLate(t.step) {
			t.Notes = append(t.Notes, fmt.Sprintf("its owner %s/%s is not in the cluster, so the owner reference is removed", link.Kind, link.Name))
		}
	}
	t.wanted.SetOwnerReferences(links)
	return nil
}

// findOwner returns the UID that an owner outside the plan has in the cluster, or "".
func (r *run) findOwner(ctx context.Context, namespace string, link metav1.OwnerReference) (types.UID, error) {
	kind := r.catalog.TypeOfKind(object.GroupOf(link.APIVersion), link.Kind)
	if kind == nil || (kind.Namespaced && namespace == "") {
		return "", nil
	}
	ref := object.Ref{Resource: kind.ID(), Namespace: namespace, Name: link.Name}
	if ref.Resource == object.Namespaces {
		ref.Name = r.Mapping.Namespace(ref.Name)
	}
	if uid, known := r.externalOwners.Load(ref); known {
		return uid.(types.UID), nil //nolint:forcetypeassert // stored below
	}
	var uid types.UID
	switch owner, err := r.client.Get(ctx, kind, namespace, ref.Name); {
	case err == nil && !kube.Deleting(owner):
		uid = owner.GetUID()
	case err != nil && !apierrors.IsNotFound(err):
		return "", fmt.Errorf("look for its owner %s/%s: %w", link.Kind, link.Name, err)
	}
	r.externalOwners.Store(ref, uid)
	return uid, nil
}

// checkServed fails at once for a kind that neither the cluster nor the restore provides.
func (r *run) checkServed(t task) error {
	kind, crd := t.wanted.Type, r.grounds[object.Ref{Resource: object.CRDs, Name: t.Resource}]
	switch own := r.catalog.Type(t.Resource); {
	case r.catalog.Serves(kind), r.catalog.Down(kind.Group), r.pendingGroups[kind.Group]:
		return nil
	case crd != nil && crd.level < t.level && (crd.Action == Created || crd.Action == Updated || crd.Action == Unchanged):
		return nil
	case own != nil:
		return fmt.Errorf("the cluster serves this kind as %s, not as %s; print the object with backup get -o yaml, convert it, and apply it yourself", own.APIVersion(), kind.APIVersion())
	}
	return errors.New("the cluster does not serve this kind; install its CRD, and restore again")
}
