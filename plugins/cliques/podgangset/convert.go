// Package podgangset turns a PodGangSet, as PodCliqueSet was called before
// NVIDIA Grove's first release, into a PodCliqueSet.
//
// It knows two shapes: the early one, which has spec.templateSpec, and the last
// one, which has spec.template. What it does not know it leaves in place, for the
// PodCliqueSet's decoder to judge.
package podgangset

import (
	"errors"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Kind is the old kind. Its group and version are those of PodCliqueSet.
const Kind = "PodGangSet"

// Warning is about a field that has no counterpart, or whose meaning changes.
type Warning struct {
	// Path is in the old document, which may lack the field.
	Path *field.Path
	Text string
}

// Convert returns a new object. Its error joins one *field.Error for each fault, with a path in the old document.
func Convert(old *unstructured.Unstructured) (set *unstructured.Unstructured, warnings []Warning, err error) {
	c := convert(old)
	if len(c.errs) > 0 {
		return nil, c.warnings, errors.Join(c.errs...)
	}
	return c.set, c.warnings, nil
}

// OldPath maps a path in the converted object, as field.Path prints it, to the
// place in the old document that the value came from.
func OldPath(old *unstructured.Unstructured, path string) string {
	origins := convert(old).origins
	for end := len(path); end > 0; end = strings.LastIndexAny(path[:end], ".[") {
		if origin, moved := origins[path[:end]]; moved {
			return origin.String() + path[end:]
		}
	}
	return path
}

// conversion edits a copy of the old object in place.
type conversion struct {
	set      *unstructured.Unstructured
	warnings []Warning
	errs     []error
	// origins maps the new path of each field that has moved to its old one.
	origins map[string]*field.Path
}

func convert(old *unstructured.Unstructured) *conversion {
	c := &conversion{set: old.DeepCopy(), origins: map[string]*field.Path{}}
	if old.GetKind() != Kind {
		c.errs = append(c.errs, field.NotSupported(field.NewPath("kind"), old.GetKind(), []string{Kind}))
		return c
	}
	c.set.SetKind("PodCliqueSet")
	c.warn(field.NewPath("kind"), "PodGangSet is now called PodCliqueSet, and is converted to one; its pods get "+renamedEverywhere)
	// A saved object's status has fields that are gone.
	delete(c.set.Object, "status")

	spec := c.child(mapping{fields: c.set.Object}, "spec")
	early := spec.has("templateSpec")
	c.move(spec, "templateSpec", spec, "template")
	template := c.child(spec, "template")
	c.move(spec, "priorityClassName", template, "priorityClassName")
	cliques := template.items("cliques")
	if early {
		c.keepStartOrder(template, len(cliques))
	}
	c.dropSpread(spec, "replicaSpreadConstraints")
	c.convertSchedulingPolicy(template)
	c.convertUpdateStrategy(spec)
	for _, clique := range cliques {
		c.convertMinimum(c.child(clique, "spec"))
		c.renameIn(clique)
	}
	for _, group := range template.items("podCliqueScalingGroups") {
		c.renameIn(group)
	}
	return c
}

func (c *conversion) warn(path *field.Path, text string) {
	c.warnings = append(c.warnings, Warning{Path: path, Text: text})
}

// mapping is a part of the object. Its fields are nil where the document has something else, or nothing.
type mapping struct {
	fields map[string]any
	// oldPath and newPath are where it stands before and after the conversion.
	oldPath, newPath *field.Path
}

// has takes null for absent, as the API server does.
func (m mapping) has(key string) bool {
	return m.fields[key] != nil
}

// take removes a field, and returns its value.
func (m mapping) take(key string) any {
	value := m.fields[key]
	delete(m.fields, key)
	return value
}

// items has an entry for each item of a list, whatever that item is.
func (m mapping) items(key string) []mapping {
	list, _ := m.fields[key].([]any)
	items := make([]mapping, len(list))
	for i, item := range list {
		items[i] = mapping{oldPath: m.oldPath.Child(key).Index(i), newPath: m.newPath.Child(key).Index(i)}
		items[i].fields, _ = item.(map[string]any)
	}
	return items
}

func (c *conversion) child(parent mapping, key string) mapping {
	child := mapping{oldPath: parent.oldPath.Child(key), newPath: parent.newPath.Child(key)}
	child.fields, _ = parent.fields[key].(map[string]any)
	if origin, moved := c.origins[child.newPath.String()]; moved {
		child.oldPath = origin
	}
	return child
}

// move gives a field its new place, if the document has one to put it in.
func (c *conversion) move(from mapping, oldKey string, to mapping, newKey string) {
	if to.fields == nil {
		return
	}
	origin := from.oldPath.Child(oldKey)
	switch value := from.take(oldKey); {
	case value == nil:
	case to.has(newKey):
		c.errs = append(c.errs, field.Forbidden(origin, "means the same as "+c.child(to, newKey).oldPath.String()+"; keep only one"))
	default:
		to.fields[newKey] = value
		c.origins[to.newPath.Child(newKey).String()] = origin
	}
}
