package capture

import (
	"context"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/kubectl-grove/grove/plugins/backup/object"
)

// need is an object to fetch by name.
type need struct {
	object.Ref
	// by names who cannot do without it, or is empty.
	by string
}

func (w *walker) need(n need) {
	if !w.asked[n.Ref] {
		w.asked[n.Ref], w.needed = true, append(w.needed, n)
	}
}

// noteNeeds follows references out of the namespace for every object, and within it only for --job.
func (w *walker) noteNeeds(item object.Item) {
	if item.Type.Namespaced {
		w.need(need{Ref: object.Ref{Resource: object.Namespaces, Name: item.GetNamespace()}})
	}
	if mayBeCustom(item.Type.Group) {
		w.need(need{Ref: object.Ref{Resource: object.CRDs, Name: item.Type.ID()}})
	}
	for _, reference := range object.References(item) {
		if reference.Namespace != "" && len(w.Jobs) == 0 {
			continue
		}
		n := need{Ref: reference.Ref}
		if !reference.Optional {
			n.by = item.Ref().String()
		}
		w.need(n)
	}
}

func mayBeCustom(group string) bool {
	return strings.Contains(group, ".") && !scheme.Scheme.IsGroupRegistered(group) && group != "apiextensions.k8s.io" && group != "apiregistration.k8s.io"
}

func (w *walker) walkNeeded(ctx context.Context) error {
	for len(w.needed) > 0 {
		next := w.needed[0]
		w.needed = w.needed[1:]
		if w.seen[keyOf(next.Ref)] || (next.Namespace == "" && w.ClusterScoped == object.ScopeNone) || standardRole(next.Ref) {
			continue
		}
		t := w.catalog.Type(next.Resource)
		if t == nil {
			w.noteIfDown(next.Resource)
		}
		if t == nil || t.Among(w.ExcludeKinds) {
			continue
		}
		if err := w.fetch(ctx, t, next); err != nil {
			return err
		}
	}
	return nil
}

// standardRole spares a user who may not read ClusterRoles an error about one that every cluster has.
func standardRole(ref object.Ref) bool {
	name := ref.Name
	return ref.Resource == object.ClusterRoles &&
		(name == "view" || name == "edit" || name == "admin" || name == "cluster-admin" || strings.HasPrefix(name, "system:"))
}

func (w *walker) fetch(ctx context.Context, t *object.Type, n need) error {
	if n.Resource == object.Topologies && n.Name == object.AnyName {
		return w.list(ctx, t, "", "", func(item object.Item) error { return w.take(ctx, item, false) })
	}
	item, err := w.client.Get(ctx, t, n.Namespace, n.Name)
	switch {
	case apierrors.IsNotFound(err):
		if n.by != "" {
			w.Warnings = append(w.Warnings, fmt.Sprintf("%s refers to %s, which does not exist", n.by, n.Ref))
		}
		return nil
	case err != nil:
		return w.note(ctx, n.String(), err)
	}
	if err := w.take(ctx, item, false); err != nil {
		return err
	}
	bindings := w.catalog.Type(object.RoleBindings)
	switch {
	case n.Resource != object.ServiceAccounts || n.by == "":
		return nil
	case bindings == nil:
		w.noteIfDown(object.RoleBindings)
		return nil
	case bindings.Among(w.ExcludeKinds):
		return nil
	}
	// An account that a job names is of little use without its rights.
	return w.scan(ctx, bindings, n.Namespace, "", func(binding object.Item) error {
		if !object.Grants(binding, n.Ref) {
			return nil
		}
		return w.take(ctx, binding, false)
	})
}
