package kubelet

import (
	"errors"
	"io"
)

// splitter cuts the objects out of the arrays of a JSON object, as it streams by. It checks nothing,
// and so is several times faster than encoding/json, which is left to read the pieces that matter.
type splitter struct {
	// Both are kept from one use to the next.
	chunk, item []byte
}

// split visits each such object, whose text is good only during the visit. It returns the rest, with {} in their places.
func (s *splitter) split(r io.Reader, visit func(text []byte) error) (rest []byte, err error) {
	const itemDepth = 3
	if s.chunk == nil {
		s.chunk = make([]byte, 32<<10)
	}
	var (
		depth                              int
		inString, escaped, inArray, inItem bool
	)
	for err == nil {
		var n int
		n, err = r.Read(s.chunk)
		// All before from has gone to rest or to an item.
		chunk, from := s.chunk[:n], 0
		for i, b := range chunk {
			switch {
			case escaped:
				escaped = false
			case inString:
				inString, escaped = b != '"', b == '\\'
			case b == '"':
				inString = true
			case b == '{' || b == '[':
				if depth++; depth == itemDepth-1 {
					inArray = b == '['
				} else if depth == itemDepth && inArray && b == '{' {
					rest = append(append(rest, chunk[from:i]...), "{}"...)
					s.item, from, inItem = s.item[:0], i, true
				}
			case b == '}' || b == ']':
				if depth--; depth < itemDepth && inItem {
					s.item, from, inItem = append(s.item, chunk[from:i+1]...), i+1, false
					if err := visit(s.item); err != nil {
						return nil, err
					}
				}
			}
		}
		if inItem {
			s.item = append(s.item, chunk[from:]...)
		} else {
			rest = append(rest, chunk[from:]...)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return rest, nil
}
