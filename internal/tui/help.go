package tui

import "strings"

func keyName(key string) string {
	return strings.NewReplacer("ctrl+", "ctrl-", "left", "←", "right", "→", "pgdown", "pgdn", "pgup", "pgup", "down", "↓", "up", "↑").Replace(key)
}

const helpTitle = "Help"

func (m *model) toggleHelp() {
	if m.pane().title == helpTitle {
		m.pop()
		return
	}
	const keyWidth, columnWidth = 8, 39
	sections := map[string][]line{}
	for _, b := range m.bindings() {
		if sections[b.section] == nil {
			sections[b.section] = []line{say(strong, b.section)}
		}
		keys := keyName(b.keys[0])
		if len(b.keys) > 1 && say(plain, keyName(b.keys[1])).width() == 1 {
			keys += " " + keyName(b.keys[1])
		}
		if b.help != "" {
			sections[b.section] = append(sections[b.section], join(say(accent, keys).fit(keyWidth), say(plain, b.help)))
		}
	}
	lines, right := stack(sections[sectionLook], []line{nil}, sections[sectionAct]), stack(sections[sectionMove], []line{nil}, sections[sectionMore])
	if m.width < 2*columnWidth+2 {
		lines, right = stack(lines, []line{nil}, right), nil
	}
	for i, l := range right {
		if i == len(lines) {
			lines = append(lines, nil)
		}
		lines[i] = join(lines[i].fit(columnWidth), l)
	}
	m.push(fixedPane(helpTitle, &content{document: lines}))
}
