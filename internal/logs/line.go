package logs

import (
	"bufio"
	"errors"
	"io"
	"strings"
	"time"
)

// line is a line of a log, or one drawing of a progress bar within it.
type line struct {
	// stamp is the time as the kubelet wrote it. A line without one has that of the line before.
	stamp string
	at    time.Time
	text  string
	// unfinished says that the stream ended within the line.
	unfinished bool
}

// scan splits a log with timestamps into lines of any length. A carriage return
// ends a line too, or a progress bar would show nothing until it was full.
func scan(body io.Reader, each func(line)) error {
	in := bufio.NewReader(body)
	var current line
	atStart, shown := true, false
	for {
		text, end, err := readToBreak(in)
		if atStart {
			stamp, rest, spaced := strings.Cut(text, " ")
			if at, invalid := time.Parse(time.RFC3339Nano, stamp); invalid == nil {
				current.stamp, current.at, text = stamp, at, rest
			} else if err != nil && !spaced {
				text = "" // the stream ended within the timestamp
			}
		}
		if text != "" || (end == '\n' && !shown) {
			current.text, current.unfinished, shown = text, err != nil, true
			each(current)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if atStart = end == '\n'; atStart {
			shown = false
		}
	}
}

func readToBreak(in *bufio.Reader) (text string, end byte, err error) {
	var read strings.Builder
	for {
		b, err := in.ReadByte()
		if err != nil || b == '\n' || b == '\r' {
			return read.String(), b, err
		}
		read.WriteByte(b)
	}
}

// cursor is how far a container's log has been printed. The kubelet resumes only
// at a whole second, so a new stream begins with lines that were seen before.
type cursor struct {
	at time.Time
	// count is how many lines of that very time were printed.
	count int
}

func (c *cursor) advance(l line) {
	switch {
	case l.at.After(c.at):
		c.at, c.count = l.at, 1
	case l.at.Equal(c.at):
		c.count++
	}
}

// repeats consumes a copy of the cursor, to tell which lines of a new stream were printed.
// It says no from the first new line on, since stdout and stderr are stamped slightly out of order.
func (c *cursor) repeats(l line) bool {
	switch {
	case l.at.Before(c.at):
		return true
	case l.at.Equal(c.at) && c.count > 0:
		c.count--
		return true
	}
	*c = cursor{}
	return false
}
