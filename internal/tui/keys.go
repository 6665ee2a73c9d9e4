package tui

import (
	"math"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	tea "charm.land/bubbletea/v2"
)

const (
	// far is more than any pane's length.
	far       = math.MaxInt32 / 2
	maxTyping = 200
)

// binding is one key. The same list answers presses, and writes the hints and the help.
type binding struct {
	keys []string
	// hint is its word on the last line, or empty. Those that come first stay when room is short.
	hint string
	// section and help place it in the help.
	section, help string
	// applies says that it would do something now.
	applies bool
	do      func()
}

// The sections of the help.
const (
	sectionLook = "Look"
	sectionAct  = "Act"
	sectionMove = "Move"
	sectionMore = "Screen"
)

func (m *model) bindings() []binding {
	p := m.pane()
	r := p.current()
	if r == nil {
		r = &row{}
	}
	inJob, others := p.acts && r.job != nil, p.lights && len(m.jobs().slots) > 1
	back := binding{[]string{"esc"}, "back", sectionMove, "clear the filter, or go back", m.nested() || p.filter != "", m.back}
	if p.filter != "" {
		back.hint = "clear"
	}
	pan := ""
	if p.overhang > 0 {
		pan = "more columns"
	}
	return slices.Concat([]binding{
		back,
		{[]string{"enter"}, "open", sectionLook, "open the row", r.open != nil, func() { m.push(r.open()) }},
		{[]string{"space", "enter"}, "fold", sectionLook, "fold or unfold a branch", r.children && p.filter == "", p.toggleFold},
		{[]string{"]"}, "next job", sectionLook, "light up the next job; [ back", others, func() { m.selectJob(1) }},
		{[]string{"["}, "", "", "", others, func() { m.selectJob(-1) }},
		{[]string{"l"}, "logs", sectionLook, "logs of the row's pods", r.job != nil || r.pod() != nil, func() { m.push(m.cluster.logsPane(logsOf(r))) }},
		{[]string{"p"}, "previous", sectionLook, "logs: the run before this one", p.logs != nil, func() { m.changeLogs(func(l *logRequest) { l.previous = !l.previous }) }},
		{[]string{"c"}, "containers", sectionLook, "logs: of all containers", p.logs != nil, func() { m.changeLogs(func(l *logRequest) { l.all = !l.all }) }},
		{[]string{"t"}, "times", sectionLook, "logs: with timestamps", p.logs != nil, func() { m.changeLogs(func(l *logRequest) { l.times = !l.times }) }},
		{[]string{"d"}, "describe", sectionLook, "describe", p.object() != nil, func() { m.push(m.cluster.describePane(p.object())) }},
		{[]string{"y"}, "yaml", sectionLook, "YAML", p.object() != nil, func() { m.push(m.cluster.yamlPane(p.object())) }},
	}, m.actionBindings(r, inJob), []binding{
		{[]string{"w"}, "why", sectionLook, "why the job waits", r.job != nil, func() { m.push(m.cluster.whyPane(r.job)) }},
		{[]string{"e"}, "events", sectionLook, "events of the row and below", r.job != nil || p.object() != nil, func() { m.push(m.cluster.eventsPane(r, p.object())) }},
		{[]string{"i"}, "", sectionMore, "the notes below a table", len(p.slots) > 0 && len(p.content.notes) > 0, func() { m.push(fixedPane("notes", &content{document: p.content.notes})) }},
		{[]string{"/"}, "filter", sectionMore, "filter rows or lines", true, func() { m.typing = true }},
		{[]string{"n"}, "namespace", sectionMore, "switch the namespace", true, m.chooseNamespace},
		{[]string{"0"}, "", sectionMore, "all namespaces, or your own", true, m.toggleAllNamespaces},
		{[]string{"ctrl+r"}, "", sectionMore, "read everything afresh", true, func() { m.cluster.cache.Reset(); m.reload() }},
		{[]string{"?"}, "", sectionMore, "this help", true, m.toggleHelp},
		{[]string{"q"}, "", sectionMore, "go back, or quit", m.nested(), m.pop},
		{[]string{"ctrl+c"}, "", sectionMore, "quit", false, nil},

		{[]string{"j", "down"}, "", sectionMove, "down", true, func() { p.move(1) }},
		{[]string{"k", "up"}, "", sectionMove, "up", true, func() { p.move(-1) }},
		{[]string{"left", "h"}, "", sectionMove, "fold, or the node before", true, func() { p.sideways(-1) }},
		{[]string{"right"}, pan, sectionMove, "unfold, or the next node", true, func() { p.sideways(1) }},
		{[]string{"ctrl+f", "pgdown", "space"}, "", sectionMove, "a page down", true, func() { p.move(p.height) }},
		{[]string{"ctrl+b", "pgup"}, "", sectionMove, "a page up", true, func() { p.move(-p.height) }},
		{[]string{"g", "home"}, "", sectionMove, "to the top; G to the end", true, func() { p.move(-far) }},
		{[]string{"G", "end"}, "", "", "", true, func() { p.move(far) }},
		{[]string{"tab"}, "", sectionMove, "next tab; 1 to 9 pick one", true, func() { m.tab = (m.tab + 1) % len(m.stacks) }},
		{[]string{"shift+tab"}, "", "", "", true, func() { m.tab = (m.tab + len(m.stacks) - 1) % len(m.stacks) }},
	})
}

func (m *model) press(key tea.KeyPressMsg) tea.Cmd {
	name := key.String()
	if !m.notice.grave || m.cluster.Clock.Since(m.notice.at) > graveNoticeFor {
		m.notice = notice{}
	}
	switch {
	case name == "ctrl+c":
		return tea.Quit
	case m.dialog != nil:
		m.answer(key)
	case m.typing:
		m.typeFilter(key)
	case name == "q" && !m.nested():
		return tea.Quit
	case len(name) == 1 && name[0] >= '1' && int(name[0]-'1') < min(len(m.stacks), 9):
		m.tab = int(name[0] - '1')
	default:
		bindings := m.bindings()
		if at := slices.IndexFunc(bindings, func(b binding) bool { return b.applies && slices.Contains(b.keys, name) }); at >= 0 {
			bindings[at].do()
		}
	}
	return m.startActions()
}

func (m *model) back() {
	if p := m.pane(); p.filter != "" {
		p.setFilter("")
	} else {
		m.pop()
	}
}

// selectJob goes round the jobs' tab without leaving the one on show.
func (m *model) selectJob(by int) {
	jobs := m.jobs()
	jobs.move((jobs.cursor+by+len(jobs.slots))%len(jobs.slots) - jobs.cursor)
}

func (m *model) typeFilter(key tea.KeyPressMsg) {
	p := m.pane()
	switch key.String() {
	case "esc":
		p.setFilter("")
		if m.typing = false; p.pick != nil {
			m.pop()
		}
	case "enter":
		if m.typing = false; p.pick != nil {
			choice := strings.TrimSpace(p.filter)
			if r := p.current(); r != nil {
				choice = r.id
			}
			m.pop()
			p.pick(choice)
		}
	case "down":
		p.move(1)
	case "up":
		p.move(-1)
	default:
		p.setFilter(edited(p.filter, key))
	}
}

// edited applies a key to a line of input.
func edited(text string, key tea.KeyPressMsg) string {
	switch key.String() {
	case "backspace", "ctrl+h":
		_, size := utf8.DecodeLastRuneInString(text)
		return text[:len(text)-size]
	case "ctrl+u", "ctrl+w":
		return ""
	}
	return typed(text, key.Text)
}

// typed leaves out the line break that comes with a paste.
func typed(text, more string) string {
	for _, r := range more {
		if unicode.IsPrint(r) && len(text) < maxTyping {
			text += string(r)
		}
	}
	return text
}
