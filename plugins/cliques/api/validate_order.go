package api

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kubectl-grove/grove/internal/podspec"
)

func (v *validator) checkStartOrder() {
	names := v.cliqueNames()
	for i := range v.template.Cliques {
		clique, path := &v.template.Cliques[i], cliquePath(i).Child("spec", "startsAfter")
		if !v.atMost(path, len(clique.Spec.StartsAfter), maxStartsAfter, "list each clique once") {
			return
		}
		v.checkParents(path, clique, names)
		if len(v.template.Parents(clique.Name)) > 0 {
			pod := cliquePath(i).Child("spec", "podSpec")
			v.checkWaiterNameIsFree(pod.Child("initContainers"), clique.Spec.PodSpec.InitContainers)
			v.checkWaiterNameIsFree(pod.Child("containers"), clique.Spec.PodSpec.Containers)
		}
	}
	if v.template.StartupType == Explicit {
		v.checkNoCycle(names)
	}
}

func (v *validator) checkParents(path *field.Path, clique *CliqueTemplate, names []string) {
	seen := map[string]bool{}
	for i, parent := range clique.Spec.StartsAfter {
		switch {
		case len(parent) > content.DNS1123LabelMaxLength:
			v.invalid(path.Index(i), parent, "is longer than any clique's name can be; correct or remove the entry")
		case v.template.StartupType != Explicit:
			// Only the schema looks at the field then.
		case parent == clique.Name:
			v.invalid(path.Index(i), parent, "the clique would wait for itself; remove the entry")
		case v.checkReference(path.Index(i), parent, "clique of this set", names):
			v.unique(seen, path.Index(i), parent, "the clique is listed already; remove the entry")
		}
	}
}

func (v *validator) checkWaiterNameIsFree(path *field.Path, containers []corev1.Container) {
	for i := range containers {
		if containers[i].Name == podspec.Waiter {
			v.invalid(path.Index(i).Child("name"), podspec.Waiter, "is the name of the init container that Grove adds for the start order; rename or remove yours")
		}
	}
}

// checkNoCycle searches depth first, and reports each entry that closes a cycle.
func (v *validator) checkNoCycle(names []string) {
	visited := make([]bool, len(names))
	var visit func(i int, trail []string)
	visit = func(i int, trail []string) {
		visited[i] = true
		trail = append(trail, names[i])
		parents := v.template.Cliques[i].Spec.StartsAfter
		for entry, name := range parents {
			parent, start := slices.Index(names, name), slices.Index(trail, name)
			switch {
			case parent < 0, name == names[i]:
				// checkParents has reported these.
			case start >= 0:
				v.invalid(cliquePath(i).Child("spec", "startsAfter").Index(entry), name,
					"the cliques would wait for each other for ever: %s -> %s; remove one of these entries", strings.Join(trail[start:], " -> "), name)
			case !visited[parent]:
				visit(parent, trail)
			}
		}
	}
	for i := range names {
		if !visited[i] {
			visit(i, nil)
		}
	}
}
