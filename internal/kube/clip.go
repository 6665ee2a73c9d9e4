package kube

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"
)

// longestName is never cut, so that an object keeps its name and those that it refers to.
const longestName = 253

// Clip cuts an object's largest lists, maps and texts until its SizeOf is about the given bytes. The small parts stay whole.
func Clip(obj client.Object, bytes int64) { clip(reflect.ValueOf(obj), bytes) }

// clip cuts what a value points to down to bytes. What it cuts it copies, so that the rest can be collected.
func clip(v reflect.Value, bytes int64) {
	if beyond(v) <= max(bytes, 0) {
		return
	}
	switch v.Kind() {
	case reflect.String:
		if keep := max(int(bytes), longestName); keep < v.Len() {
			v.SetString(strings.Clone(strings.ToValidUTF8(v.String()[:keep], "")))
		}
	case reflect.Pointer:
		clip(v.Elem(), bytes-int64(v.Type().Elem().Size()))
	case reflect.Slice:
		clipSlice(v, bytes)
	case reflect.Map:
		clipMap(v, bytes)
	case reflect.Struct:
		clipStruct(v, bytes)
	default:
	}
}

// clipStruct gives each field an equal part, and the larger ones what the smaller leave.
func clipStruct(v reflect.Value, bytes int64) {
	type part struct {
		field reflect.Value
		bytes int64
	}
	var parts []part
	for _, field := range v.Fields() {
		if field.CanSet() {
			parts = append(parts, part{field, beyond(field)})
		}
	}
	slices.SortStableFunc(parts, func(a, b part) int { return cmp.Compare(a.bytes, b.bytes) })
	for i, p := range parts {
		clip(p.field, bytes/int64(len(parts)-i))
		bytes -= beyond(p.field)
	}
}

// clipSlice keeps the first items, and at least one.
func clipSlice(v reflect.Value, bytes int64) {
	kept, each := reflect.Zero(v.Type()), int64(v.Type().Elem().Size())
	clip(v.Index(0), bytes-each)
	for _, item := range v.Seq2() {
		if bytes -= each + beyond(item); bytes < 0 && kept.Len() > 0 {
			break
		}
		kept = reflect.Append(kept, item)
	}
	v.Set(kept)
}

// clipMap keeps the keys that tie an object to its job, and then the shortest. The keys of API maps are strings.
func clipMap(v reflect.Value, bytes int64) {
	rank := func(key string) int {
		if strings.Contains(key, "grove.io/") || strings.HasPrefix(key, "app.kubernetes.io/") || strings.HasPrefix(key, "training.kubeflow.org/") {
			return 0
		}
		return len(key)
	}
	keys, kept := v.MapKeys(), reflect.MakeMap(v.Type())
	slices.SortFunc(keys, func(a, b reflect.Value) int {
		return cmp.Or(cmp.Compare(rank(a.String()), rank(b.String())), cmp.Compare(a.String(), b.String()))
	})
	for _, key := range keys {
		value := v.MapIndex(key)
		if entry := slotBytes(v.Type()) + beyond(key) + beyond(value); entry <= bytes {
			kept.SetMapIndex(key, value)
			bytes -= entry
		}
	}
	v.Set(kept)
}
