package manifest

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// position is a place in a file. Line and document count from 1; 0 is unknown.
type position struct {
	file     string
	line     int
	document int
}

func (p position) String() string {
	text := printable(p.file)
	if p.line > 0 {
		text += ":" + strconv.Itoa(p.line)
	}
	if p.document > 0 {
		text += " (document " + strconv.Itoa(p.document) + ")"
	}
	return text
}

func (p position) onLine(line int) position {
	p.line = line
	return p
}

// prefix is the one way out for messages, so none can carry control characters.
func (p position) prefix(text string) string {
	if p.file == "" {
		return printable(text)
	}
	return p.String() + ": " + printable(text)
}

func (p position) wrap(err error) error {
	return &locatedError{at: p, err: err}
}

func (p position) errorf(format string, args ...any) error {
	return p.wrap(fmt.Errorf(format, args...))
}

type locatedError struct {
	at  position
	err error
}

func (e *locatedError) Error() string { return e.at.prefix(e.err.Error()) }
func (e *locatedError) Unwrap() error { return e.err }

// remark is an error or a warning from a parser, which knows lines but not files.
type remark struct {
	line int
	text string
}

func remarkf(line int, format string, args ...any) *remark {
	return &remark{line: line, text: fmt.Sprintf(format, args...)}
}

func (r *remark) errorAt(p position) error {
	return p.onLine(r.line).errorf("%s", r.text)
}

// printable escapes what a terminal would act on or hide.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if strconv.IsPrint(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// clip shortens the user's text to what helps in finding it.
func clip(text string) string {
	const limit = 64
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return fmt.Sprintf("%.*s...", limit, text)
}
