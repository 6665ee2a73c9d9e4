package engine

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Namespaces is the value of an option by which an administrator consents to something: names separated by commas, or * for all.
type Namespaces string

// Has reports whether the value covers a namespace.
func (n Namespaces) Has(namespace string) bool {
	return n == "*" || slices.Contains(strings.Split(string(n), ","), namespace)
}

// CheckNamespaces is the Option.Check of such a value.
func CheckNamespaces(list string) error {
	for name := range strings.SplitSeq(list, ",") {
		if err := CheckNamespace(name); err != nil && list != "*" {
			return err
		}
	}
	return nil
}

// CheckNamespace is the Option.Check of a single name.
func CheckNamespace(name string) error {
	if len(validation.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not the name of a namespace", name)
	}
	return nil
}
