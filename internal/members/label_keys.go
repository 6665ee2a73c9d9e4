package members

import (
	"maps"
	"slices"
)

// LabelKeys are the keys of an equality selector, in order. They let objects be indexed for all selectors that have those keys.
type LabelKeys []string

// KeysOf returns a selector's.
func KeysOf(selector map[string]string) LabelKeys { return slices.Sorted(maps.Keys(selector)) }

// Values is equal for a selector and for the labels that it matches. It is false if a key is missing.
func (keys LabelKeys) Values(labels map[string]string) (values string, ok bool) {
	for i, key := range keys {
		value, found := labels[key]
		if !found {
			return "", false
		}
		if i > 0 {
			values += ","
		}
		values += value
	}
	return values, true
}
