package cli

import (
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/kubectl-grove/grove/internal/view"
)

// lineKind is a line's part in a unified diff.
type lineKind int

const (
	fileStart lineKind = iota
	fileHeader
	hunkStart
	added
	removed
	unchanged
)

// patchLines tells a file's header from a change that looks like one, such as a removed line that begins with two dashes.
func patchLines(patch string) iter.Seq2[lineKind, string] {
	return func(yield func(lineKind, string) bool) {
		inHunk := false
		for line := range strings.Lines(patch) {
			kind := unchanged
			switch {
			case strings.HasPrefix(line, "diff --git "):
				kind, inHunk = fileStart, false
			case strings.HasPrefix(line, "@@ "):
				kind, inHunk = hunkStart, true
			case !inHunk:
				kind = fileHeader
			case line[0] == '+':
				kind = added
			case line[0] == '-':
				kind = removed
			}
			if !yield(kind, strings.TrimSuffix(line, "\n")) {
				return
			}
		}
	}
}

// changes sums up a diff.
type changes struct {
	Files   int `json:"files"`
	Added   int `json:"added"`
	Removed int `json:"removed"`
	// Cut says that there are more than these.
	Cut bool `json:"cut,omitempty"`
}

func count(patch string) changes {
	lines := map[lineKind]int{}
	for kind := range patchLines(patch) {
		lines[kind]++
	}
	return changes{Files: lines[fileStart], Added: lines[added], Removed: lines[removed]}
}

func (c *changes) String() string {
	switch {
	case c == nil:
		return ""
	case c.Cut:
		return fmt.Sprintf("at least %s, +%d -%d", view.Plural(c.Files, "file"), c.Added, c.Removed)
	case c.Files == 0:
		return "no changes"
	}
	return fmt.Sprintf("%s, +%d -%d", view.Plural(c.Files, "file"), c.Added, c.Removed)
}

// reverse turns round a diff that has neither context nor renames, which is how a ConfigVersion holds it.
func reverse(patch string) string {
	var (
		out, header, nowAdded []string
		last                  lineKind
	)
	flush := func() {
		out, header, nowAdded = append(append(out, reverseHeader(header)...), nowAdded...), nil, nil
	}
	for kind, line := range patchLines(patch) {
		switch kind {
		case fileStart:
			flush()
			out = append(out, line)
		case fileHeader:
			header = append(header, line)
		case hunkStart:
			flush()
			if parts := strings.SplitN(line, " ", 4); len(parts) == 4 {
				line = fmt.Sprintf("@@ -%s +%s %s", strings.TrimPrefix(parts[2], "+"), strings.TrimPrefix(parts[1], "-"), parts[3])
			}
			out = append(out, line)
		case added:
			out = append(out, "-"+line[1:])
		case removed:
			nowAdded = append(nowAdded, "+"+line[1:])
		case unchanged: // the remark that the line before has no line break
			if last == removed {
				nowAdded = append(nowAdded, line)
			} else {
				out = append(out, line)
			}
		}
		last = kind
	}
	flush()
	return strings.Join(append(out, ""), "\n")
}

func reverseHeader(lines []string) []string {
	flip := func(path, from, to string) string {
		if name, ok := strings.CutPrefix(path, from); ok {
			return to + name
		}
		return path // /dev/null
	}
	out := slices.Clone(lines)
	for i, line := range lines {
		word, rest, _ := strings.Cut(line, " ")
		_, next, _ := strings.Cut(lines[min(i+1, len(lines)-1)], " ")
		switch {
		case word == "deleted":
			out[i] = "new " + rest
		case word == "new" && strings.HasPrefix(rest, "file "):
			out[i] = "deleted " + rest
		case word == "old" && i+1 < len(lines):
			out[i], out[i+1] = "old "+next, "new "+rest
		case word == "---" && i+1 < len(lines):
			out[i], out[i+1] = "--- "+flip(next, "b/", "a/"), "+++ "+flip(rest, "a/", "b/")
		case word == "index":
			hashes, mode, _ := strings.Cut(rest, " ")
			before, after, _ := strings.Cut(hashes, "..")
			out[i] = strings.TrimSpace("index " + after + ".." + before + " " + mode)
		case word == "Binary":
			before, after, _ := strings.Cut(strings.TrimSuffix(strings.TrimPrefix(rest, "files "), " differ"), " and ")
			out[i] = "Binary files " + flip(after, "b/", "a/") + " and " + flip(before, "a/", "b/") + " differ"
		}
	}
	return out
}
