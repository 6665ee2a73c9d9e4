package object

import (
	"regexp"
	"slices"
	"strconv"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// DropRepeated takes out of an object the list entry that the server found twice, and reports whether it did. The object was
// valid when it was saved, so the second is a sidecar, a volume or the like that admission has added again, as it did the first.
func DropRepeated(item Item, cause metav1.StatusCause) bool {
	path := regexp.MustCompile(`^(.*)\.(\w+)\[\d+\](?:\.(\w+))?$`).FindStringSubmatch(cause.Field)
	quoted := regexp.MustCompile(`"[^"]*"`).FindString(cause.Message)
	if path == nil || (cause.Type != metav1.CauseTypeFieldValueDuplicate && !strings.HasSuffix(cause.Message, "must be unique")) {
		return false
	}
	list, key := path[2], path[3]
	if key == "" {
		key = "name"
	}
	repeats := func(element any) bool {
		entry, _ := element.(fields)
		return strconv.Quote(text(entry, key)) == quoted
	}
	for _, holder := range candidates(item.Object, strings.Split(path[1], ".")) {
		if entries, _ := holder[list].([]any); slices.ContainsFunc(entries, repeats) {
			dropIf(holder, list, repeats)
			return true
		}
	}
	return false
}

// candidates follows the path of a field error. Its indexes count what admission has inserted, so earlier entries may be meant too.
func candidates(from fields, path []string) []fields {
	if len(path) == 0 {
		return []fields{from}
	}
	key, index, indexed := strings.Cut(strings.TrimSuffix(path[0], "]"), "[")
	if !indexed {
		return candidates(at(from, key), path[1:])
	}
	last, _ := strconv.Atoi(index) // a map's key matches no list
	var found []fields
	for i, entry := range slices.Backward(each(from, key)) {
		if i <= last {
			found = append(found, candidates(entry, path[1:])...)
		}
	}
	return found
}

// DropTakenPort leaves it to the cluster to pick a node port that the server found taken. It returns the port, or 0.
func DropTakenPort(service Item, cause metav1.StatusCause) int64 {
	if service.Type.ID() != Services || !strings.Contains(cause.Message, "already allocated") {
		return 0
	}
	for _, holder := range append(each(service.spec(), "ports"), service.spec()) {
		for _, key := range []string{"nodePort", "healthCheckNodePort"} {
			if port, ok := holder[key].(int64); ok && strings.Contains(cause.Message, " "+strconv.FormatInt(port, 10)+":") {
				drop(holder, key)
				return port
			}
		}
	}
	return 0
}

// IsDefault reports whether the object is the class that objects get which name none.
func IsDefault(class Item) bool {
	holder, key := defaultMark(class)
	return holder[key] == true || holder[key] == "true"
}

// DropDefault makes it an ordinary class.
func DropDefault(class Item) { drop(defaultMark(class)) }

func defaultMark(class Item) (holder fields, key string) {
	switch class.Type.ID() {
	case PriorityClasses:
		return class.Object, "globalDefault"
	case StorageClasses:
		return class.annotations(), "storageclass.kubernetes.io/is-default-class"
	case ingressClasses:
		return class.annotations(), "ingressclass.kubernetes.io/is-default-class"
	case snapshotClasses:
		return class.annotations(), "snapshot.storage.kubernetes.io/is-default-class"
	}
	return nil, ""
}
