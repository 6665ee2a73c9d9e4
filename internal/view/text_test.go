package view

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

func expect[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSafe(t *testing.T) {
	tests := map[string]struct{ text, want string }{
		"keeps any script":            {`größe 訓練 'a' "b" \`, `größe 訓練 'a' "b" \`},
		"makes one line":              {"a\nb\tc", "a b c"},
		"shows an escape sequence":    {"\x1b[2J", `\x1b[2J`},
		"shows a carriage return":     {"a\rb", `a\rb`},
		"shows an eight-bit control":  {"\u009b2J", `\u009b2J`},
		"shows a change of direction": {"a\u202eb", `a\u202eb`},
		"replaces what is not UTF-8":  {"a\x9bb", "a\uFFFDb"},
	}
	for name, tc := range tests {
		t.Run(name, func(t *testing.T) { expect(t, tc.want, Safe(tc.text)) })
	}
}

func TestAge(t *testing.T) {
	now := time.Unix(1e9, 0)
	expect(t, "5m", Age(now.Add(-5*time.Minute), now))
	expect(t, "", Age(time.Time{}, now))
	// The server's clock may be ahead of ours.
	expect(t, "0s", Age(now.Add(time.Hour), now))
}

func TestSomeCountsWhatItLeavesOut(t *testing.T) {
	expect(t, "a, b, c, d", Some([]string{"a", "b", "c", "d"}))
	expect(t, "a, b, c, d and 1 more", Some([]string{"a", "b", "c", "d", "e"}))
}
