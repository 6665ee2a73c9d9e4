package object

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
)

// Hidden stands for a value of a Secret.
const Hidden = "(hidden)"

// Change is one field that differs. A side that lacks the field is nil.
type Change struct {
	Path string `json:"path"`
	From any    `json:"from,omitempty"`
	To   any    `json:"to,omitempty"`
}

// Changes lists how two portable objects differ, in order of path. It gives away no value of a Secret.
func Changes(from, to Item) []Change {
	a, b := quiet(from, to)
	for _, item := range []Item{a, b} {
		// Owners have other UIDs in every cluster, and no order.
		var owners []string
		for _, owner := range item.GetOwnerReferences() {
			owners = append(owners, owner.Kind+"/"+owner.Name)
		}
		slices.Sort(owners)
		metadata := at(item.Object, "metadata")
		drop(metadata, "ownerReferences")
		drop(item.annotations(), corev1.LastAppliedConfigAnnotation)
		dropEmpty(metadata, "annotations")
		if len(owners) > 0 {
			metadata["ownerReferences"] = strings.Join(owners, ", ")
		}
	}
	changes := compare(nil, "", a.Object, b.Object)
	if HoldsSecrets(from.Type) {
		for i := range changes {
			changes[i].hide()
		}
	}
	return changes
}

// hide covers annotations too, in which tools keep copies of the data.
func (c *Change) hide() {
	if c.Path == "type" || c.Path == "immutable" || c.Path == "metadata.ownerReferences" || strings.HasPrefix(c.Path, "metadata.labels") {
		return
	}
	if c.From != nil {
		c.From = Hidden
	}
	if c.To != nil {
		c.To = Hidden
	}
}

// quiet copies two portable objects without what a restore sends but controllers maintain.
func quiet(from, to Item) (a, b Item) {
	a, b = from.Copy(), to.Copy()
	for _, item := range []Item{a, b} {
		drop(at(item.Object, "metadata"), "finalizers")
	}
	if from.Type.ID() == Services {
		// A node port that one side left to the cluster matches any.
		portsA, portsB := each(a.spec(), "ports"), each(b.spec(), "ports")
		for i := range min(len(portsA), len(portsB)) {
			dropUnlessBoth(portsA[i], portsB[i], "nodePort")
		}
		dropUnlessBoth(a.spec(), b.spec(), "healthCheckNodePort")
	}
	if from.Type.ID() == Claims {
		// The cluster gives its default class to a claim that names none.
		dropUnlessBoth(a.spec(), b.spec(), "storageClassName")
		dropUnlessBoth(a.annotations(), b.annotations(), annotationPopulatedFor)
	}
	if from.Type.ID() == Pods {
		// Gates are lifted, and can never be added.
		drop(a.spec(), "schedulingGates")
		drop(b.spec(), "schedulingGates")
	}
	return a, b
}

func dropUnlessBoth(a, b fields, key string) {
	if a[key] == nil || b[key] == nil {
		drop(a, key)
		drop(b, key)
	}
}

func compare(changes []Change, path string, from, to any) []Change {
	objectA, isObjectA := from.(fields)
	objectB, isObjectB := to.(fields)
	listA, isListA := from.([]any)
	listB, isListB := to.([]any)
	switch {
	case reflect.DeepEqual(from, to):
	case (isObjectA && isObjectB) || (len(objectA) > 0 && to == nil) || (from == nil && len(objectB) > 0):
		keys := slices.AppendSeq(slices.Collect(maps.Keys(objectA)), maps.Keys(objectB))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			changes = compare(changes, join(path, key), objectA[key], objectB[key])
		}
	case isListA && isListB:
		for i := range max(len(listA), len(listB)) {
			element := fmt.Sprintf("%s[%d]", path, i)
			switch {
			case i >= len(listA):
				changes = append(changes, Change{Path: element, To: listB[i]})
			case i >= len(listB):
				changes = append(changes, Change{Path: element, From: listA[i]})
			default:
				changes = compare(changes, element, listA[i], listB[i])
			}
		}
	default:
		changes = append(changes, Change{path, from, to})
	}
	return changes
}

func join(path, key string) string {
	if strings.ContainsAny(key, "./ ") || key == "" {
		return fmt.Sprintf("%s[%q]", path, key)
	}
	return strings.TrimPrefix(path+"."+key, ".")
}

// Patch turns one portable object into another, and so leaves alone what the cluster filled in.
// It is a JSON merge patch, except for a pod, whose lists hold such entries.
// It applies only to the given resourceVersion.
func Patch(from, to Item, resourceVersion string) (patch []byte, strategic bool, err error) {
	a, b := quiet(from, to)
	if from.Type.ID() == Services {
		// The list of ports is replaced as a whole, and must keep those that were chosen.
		b.Object["spec"] = to.spec()
	}
	b.SetResourceVersion(resourceVersion)
	changes := mergePatch(a.Object, b.Object)
	if strategic = from.Type.ID() == Pods; strategic {
		if changes, err = strategicpatch.CreateTwoWayMergeMapPatch(a.Object, b.Object, corev1.Pod{}); err != nil {
			return nil, false, err
		}
	}
	patch, err = json.Marshal(changes)
	return patch, strategic, err
}

func mergePatch(from, to fields) fields {
	patch := fields{}
	for key := range from {
		if _, kept := to[key]; !kept {
			patch[key] = nil
		}
	}
	for key, value := range to {
		before, wasObject := from[key].(fields)
		after, isObject := value.(fields)
		switch {
		case reflect.DeepEqual(from[key], value):
		case wasObject && isObject:
			patch[key] = mergePatch(before, after)
		default:
			patch[key] = value
		}
	}
	return patch
}
