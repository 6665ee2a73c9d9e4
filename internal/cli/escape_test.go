package cli

import (
	"bytes"
	"encoding/json"
	"maps"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"
)

func TestEncodedDataHasNoControlsAndReadsBackTheSame(t *testing.T) {
	text := rapid.StringOf(rapid.RuneFrom([]rune("a \\\"':#\n\r\t\x00\x07\x1b\x7f\u0085\u009b\u202e\u2066\u2028é😀")))
	rapid.Check(t, func(t *rapid.T) {
		want := map[string]string{"k" + text.Draw(t, "key"): text.Draw(t, "value"), "plain": "yes"}
		for format, decode := range map[string]func([]byte, any) error{
			"json": json.Unmarshal,
			"yaml": func(data []byte, into any) error { return yaml.Unmarshal(data, into) },
		} {
			var encoded bytes.Buffer
			var got map[string]string
			if err := encodeData(&encoded, format, want); err != nil {
				t.Fatal(err)
			}
			if bytes.ContainsAny(encoded.Bytes(), "\r\x00\x07\x1b\x7f\u0085\u009b\u202e\u2066") {
				t.Errorf("a control character in %q", &encoded)
			}
			if err := decode(encoded.Bytes(), &got); err != nil || !maps.Equal(got, want) {
				t.Errorf("%q reads back as %q (%v), want %q", &encoded, got, err, want)
			}
		}
	})
}
