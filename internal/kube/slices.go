package kube

import "sigs.k8s.io/controller-runtime/pkg/client"

// Pointers lets the items of a list be handled like objects from a watch.
func Pointers[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

// Objects is Pointers for code that takes several kinds at once.
func Objects[T any, P interface {
	*T
	client.Object
}](items []T) []client.Object {
	objects := make([]client.Object, len(items))
	for i := range items {
		objects[i] = P(&items[i])
	}
	return objects
}

// Filter returns the items that match in a new slice, and leaves the old one as it is.
func Filter[T any](items []T, matches func(T) bool) (kept []T) {
	for _, item := range items {
		if matches(item) {
			kept = append(kept, item)
		}
	}
	return kept
}
