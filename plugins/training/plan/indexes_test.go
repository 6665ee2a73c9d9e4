package plan

import (
	"maps"
	"testing"

	"pgregory.net/rapid"
)

func TestIndexes(t *testing.T) {
	for text, want := range map[string]string{"": "", "0-3,7,8": "0-3,7-8", "x,-1,2-1,4": "4", "9998-2000000000": "9998-9999"} {
		if got := parseIndexes(text).String(); got != want {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		set := indexes(rapid.MapOf(rapid.Int32Range(0, 40), rapid.Just(true)).Draw(t, "set"))
		if back := parseIndexes(set.String()); !maps.Equal(back, set) {
			t.Fatalf("%v came back as %v", set, back)
		}
	})
}
