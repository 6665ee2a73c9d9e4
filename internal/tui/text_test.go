package tui

import (
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/charmbracelet/x/ansi"
	"pgregory.net/rapid"
)

// anyText mixes words, wide and combined characters, and what a terminal would obey.
func anyText() *rapid.Generator[string] {
	pieces := []string{"a", "pod-0", " ", "   ", "訓練", "é", "e\u0301", "🚀", "\x1b[2J", "\r", "\n", "\t", "\u009b", "\u202e", "\xff", strings.Repeat("x", 30)}
	return rapid.Custom(func(t *rapid.T) string {
		return strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 30).Draw(t, "pieces"), "")
	})
}

func TestLinesKeepToTheirWidthAndLoseNothingByWrapping(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		l := join(say(good, anyText().Draw(t, "first")), say(bad, anyText().Draw(t, "second")))
		width := rapid.IntRange(8, 60).Draw(t, "width")
		if strings.ContainsFunc(l.String(), unicode.IsControl) {
			t.Fatalf("%q has a control character", l)
		}
		if got := ansi.StringWidth(l.fit(width).String()); got != width {
			t.Fatalf("fit gives %d cells, want %d", got, width)
		}
		var all string
		for _, part := range append(wrap(width, l), l.elide(width)) {
			if got := ansi.StringWidth(part.String()); got > width {
				t.Fatalf("%q has %d cells, want at most %d", part, got, width)
			}
		}
		for _, part := range wrap(width, l) {
			all += part.String()
		}
		if got, want := strings.ReplaceAll(all, " ", ""), strings.ReplaceAll(l.String(), " ", ""); got != want {
			t.Fatalf("wrapped to %q, want %q", got, want)
		}
	})
}

func texts(lines []line) []string {
	var all []string
	for _, l := range lines {
		all = append(all, strings.TrimRight(l.String(), " "))
	}
	return all
}

func TestWrapBreaksBetweenWordsAndKeepsTheIndent(t *testing.T) {
	got := texts(wrap(20, plainly("  needs 48 GPUs, and 16 are free")))
	if want := []string{"  needs 48 GPUs, and", "  16 are free"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestElideKeepsTheEndOfAName(t *testing.T) {
	if got, want := plainly("pod/llm-0-prefill-0-leader-2bhrn").elide(18).String(), "pod/llm-0-p…-2bhrn"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestAGaugeIsEmptyOrFullOnlyWhenThatIsSo(t *testing.T) {
	for part, want := range map[int64]string{0: "····", 1: "■···", 999: "■■■·", 1000: "■■■■", 1200: "■■■■"} {
		if got := gauge(good, part, 1000, 4).String(); got != want {
			t.Errorf("%d of 1000: got %s, want %s", part, got, want)
		}
	}
}

func TestAScrollbackDropsItsOldestLines(t *testing.T) {
	for name, tc := range map[string]struct{ length, want int }{
		"by number": {10, maxScrollbackLines},
		"by size":   {1024, maxScrollbackCells / 1024},
	} {
		back := newScrollback()
		back.add([]line{plainly("first")})
		back.add(slices.Repeat([]line{gap(tc.length)}, maxScrollbackLines))
		if lines := back.lines(); len(lines) != tc.want || lines[0].String() == "first" {
			t.Errorf("%s: %d lines are kept, want the last %d", name, len(lines), tc.want)
		}
	}
}
