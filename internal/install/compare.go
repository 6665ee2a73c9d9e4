package install

import (
	"encoding/json"
	"maps"
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// content is an object without its metadata and status. The trip through JSON gives all numbers one type.
func content(obj *unstructured.Unstructured) map[string]any {
	fields := maps.Clone(obj.Object)
	delete(fields, "metadata")
	delete(fields, "status")
	var plain map[string]any
	encoded, _ := json.Marshal(fields) //nolint:errchkjson // unstructured content is JSON
	_ = json.Unmarshal(encoded, &plain)
	return plain
}

// same reports whether an apply changed nothing. It ignores what other controllers may have written in between.
func same(before, after *unstructured.Unstructured) bool {
	return maps.Equal(before.GetLabels(), after.GetLabels()) && reflect.DeepEqual(content(before), content(after))
}

// intact reports whether live has everything that wanted sets. The server's defaults and other
// people's labels may come on top, but no further rule or subject, since that would widen a grant.
func intact(wanted, live *unstructured.Unstructured) bool {
	// The user's own namespace is used as it is.
	labelled := wanted.GetKind() == kindNamespace || equality.Semantic.DeepDerivative(wanted.GetLabels(), live.GetLabels())
	want, have := content(wanted), content(live)
	return labelled && equality.Semantic.DeepDerivative(want, have) &&
		reflect.DeepEqual(want["rules"], have["rules"]) && reflect.DeepEqual(want["subjects"], have["subjects"])
}
