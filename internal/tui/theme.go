package tui

import (
	"strings"

	"github.com/charmbracelet/x/ansi"

	"github.com/kubectl-grove/grove/internal/view"
)

// tone is what a piece of text means. Colour only repeats what words or marks say.
type tone uint8

const (
	plain tone = iota
	strong
	faint
	border
	accent
	good
	warning
	bad
	busy
	// used is a GPU in use, and lit one that the selected job uses.
	used
	lit
	// chosen is the open tab, or the button that enter presses.
	chosen
	alarm
	tones
)

// background is what is known of the terminal's.
type background int

const (
	unknown background = iota
	dark
	light
)

// theme holds each tone's escape sequence, off and under the cursor.
type theme struct{ normal, cursor [tones]string }

// newTheme keeps to the terminal's own sixteen colours unless it knows what is behind them.
func newTheme(behind background) *theme {
	var none ansi.Style
	colour := func(basic ansi.BasicColor, onDark, onLight ansi.IndexedColor) ansi.Style {
		return none.ForegroundColor([]ansi.Color{unknown: basic, dark: onDark, light: onLight}[behind])
	}
	styles := [tones]ansi.Style{
		strong: none.Bold(), faint: none.Faint(), border: none.Faint(),
		accent:  colour(ansi.Cyan, 80, 30).Bold(),
		good:    colour(ansi.Green, 114, 28),
		warning: colour(ansi.Yellow, 221, 130),
		bad:     colour(ansi.Red, 203, 160).Bold(),
		busy:    colour(ansi.Cyan, 111, 26),
		used:    colour(ansi.Blue, 67, 67),
		lit:     colour(ansi.Magenta, 213, 163).Bold(),
		chosen:  colour(ansi.Cyan, 80, 30).Bold().Reverse(true),
		alarm:   colour(ansi.Red, 203, 160).Bold().Reverse(true),
	}
	if behind != unknown {
		styles[faint], styles[border] = colour(0, 246, 242), colour(0, 240, 249)
	}
	t := &theme{}
	for i, style := range styles {
		if len(style) > 0 {
			t.normal[i] = style.String()
		}
		switch behind {
		case unknown:
			t.cursor[i] = none.Reverse(true).String()
		case dark:
			t.cursor[i] = t.normal[i] + none.BackgroundColor(ansi.IndexedColor(237)).String()
		case light:
			t.cursor[i] = t.normal[i] + none.BackgroundColor(ansi.IndexedColor(254)).String()
		}
	}
	return t
}

func (t *theme) render(lines []line) string {
	var out strings.Builder
	for i, l := range lines {
		if i > 0 {
			out.WriteByte('\n')
		}
		for _, s := range l {
			style := t.normal[s.tone]
			if s.cursor {
				style = t.cursor[s.tone]
			}
			out.WriteString(style)
			out.WriteString(s.text)
			if style != "" {
				out.WriteString(ansi.ResetStyle)
			}
		}
	}
	return out.String()
}

func toneOf(g view.Severity) tone {
	return [...]tone{view.Broken: bad, view.Delayed: warning, view.Changing: busy, view.Healthy: good, view.Resting: faint}[g]
}

// badge is a state with a mark, which sets the bad ones apart without colour.
func badge(g view.Severity, state string) line {
	mark := [...]string{view.Broken: "✗", view.Delayed: "!", view.Changing: "~", view.Healthy: "✓", view.Resting: "-"}[g]
	return say(toneOf(g), mark+" "+state)
}
