package install

import (
	"encoding/json"
	"maps"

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

// matches reports whether live has everything that wanted sets. The server's defaults may come on top.
func matches(wanted, live map[string]any) bool {
	return equality.Semantic.DeepDerivative(wanted, live)
}
