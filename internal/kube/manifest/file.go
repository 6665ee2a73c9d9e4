package manifest

import (
	"iter"
	"sort"
	"strings"
)

// section is the text between two document markers, from its first line of content.
type section struct {
	text      string
	firstLine int
}

// tree is one parsed document, or the reason why it did not parse.
type tree struct {
	root     *node
	warnings []*remark
	problem  *remark
}

// parseFile goes on after a broken document, so that one run reports them all.
// Empty documents are not counted: a header or a leading --- changes no number.
func parseFile(name string, data []byte) ([]Document, []error) {
	at := position{file: name}
	text, problem := decodeText(data)
	if problem != nil {
		return nil, []error{problem.errorAt(at)}
	}
	var (
		documents []Document
		errs      []error
		spent     budget
	)
	for section := range sections(text) {
		for _, parsed := range parseSection(section, &spent) {
			if parsed.problem == nil && parsed.root.value == nil {
				continue
			}
			at.document++
			if parsed.problem != nil {
				errs = append(errs, parsed.problem.errorAt(at))
				continue
			}
			found, failures := objectsIn(parsed.root, at)
			attachWarnings(found, parsed.warnings)
			documents = append(documents, found...)
			errs = append(errs, failures...)
		}
		if spent.exceeded() || len(errs) > MaxErrors {
			break
		}
	}
	return documents, FirstErrors(errs)
}

// parseSection tries JSON first, because YAML lacks some of its escapes and
// cannot read objects that follow one another.
func parseSection(s section, spent *budget) []tree {
	opening, isObject := strings.CutPrefix(strings.TrimSpace(s.text), "{")
	if !isObject {
		return []tree{parseYAML(s, spent)}
	}
	// Values that both parsers read count once.
	before := *spent
	asJSON := parseJSON(s, spent)
	if asJSON[len(asJSON)-1].problem == nil || spent.exceeded() {
		return asJSON
	}
	*spent = before
	asYAML := parseYAML(s, spent)
	if asYAML.problem != nil && strings.HasPrefix(strings.TrimSpace(opening), `"`) {
		return asJSON
	}
	return []tree{asYAML}
}

// sections cuts at --- and ..., which are markers wherever they start a line.
func sections(text string) iter.Seq[section] {
	return func(yield func(section) bool) {
		var start, firstLine, offset, number int
		for line := range strings.Lines(text) {
			number++
			content := line
			if isMarker(line) {
				if firstLine > 0 && !yield(section{text[start:offset], firstLine}) {
					return
				}
				firstLine, content = 0, strings.TrimLeft(line[len("---"):], " \t")
			} else if strings.HasPrefix(line, "%YAML ") && firstLine == 0 {
				content = ""
			}
			offset += len(line)
			if trimmed := strings.TrimSpace(content); firstLine == 0 && trimmed != "" && trimmed[0] != '#' {
				start, firstLine = offset-len(content), number
			}
		}
		if firstLine > 0 {
			yield(section{text[start:], firstLine})
		}
	}
}

func isMarker(line string) bool {
	return (strings.HasPrefix(line, "---") || strings.HasPrefix(line, "...")) &&
		len(line) > 3 && strings.IndexByte(" \t\n", line[3]) >= 0
}

// attachWarnings gives each warning to the list item that it lies in, or else to the first.
func attachWarnings(documents []Document, warnings []*remark) {
	if len(documents) == 0 {
		return
	}
	for _, warning := range warnings {
		next := sort.Search(len(documents), func(i int) bool { return documents[i].at.line > warning.line })
		owner := &documents[max(next-1, 0)]
		owner.Warnings = append(owner.Warnings, owner.at.onLine(warning.line).prefix(warning.text))
	}
}
