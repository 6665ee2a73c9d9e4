package kubelet

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestSplitAgreesWithTheEncoder(t *testing.T) {
	awkward := rapid.StringOfN(rapid.RuneFrom([]rune(`"\{}[],:aé`)), 0, 6, -1)
	object := rapid.MapOfN(awkward, rapid.SliceOfN(rapid.MapOfN(awkward, awkward, 0, 2), 0, 2), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		encode := func(label string) string {
			text, err := json.Marshal(object.Draw(t, label))
			if err != nil {
				t.Fatal(err)
			}
			return string(text)
		}
		var want, got []string
		for range rapid.IntRange(0, 4).Draw(t, "items") {
			want = append(want, encode("item"))
		}
		head := `{"metadata":` + encode("metadata") + `,"items":[`
		s := splitter{chunk: make([]byte, rapid.IntRange(1, 64).Draw(t, "chunk"))}
		rest, err := s.split(strings.NewReader(head+strings.Join(want, ",")+"]}"), func(text []byte) error {
			got = append(got, string(text))
			return nil
		})
		wantRest := head + strings.Join(slices.Repeat([]string{"{}"}, len(want)), ",") + "]}"
		if err != nil || !slices.Equal(got, want) || !bytes.Equal(rest, []byte(wantRest)) {
			t.Fatalf("got %q and %s, %v", got, rest, err)
		}
	})
}
