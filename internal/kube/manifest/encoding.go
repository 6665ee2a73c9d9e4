package manifest

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark = "\ufeff"
	// dosEndOfFile is what Windows' copy a+b appends.
	dosEndOfFile = "\x1a"
)

// decodeText turns a file into UTF-8 with plain line feeds and no byte order marks.
func decodeText(data []byte) (string, *remark) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || bytes.IndexByte(decoded, 0) >= 0 {
		return "", remarkf(0, "this is a binary file, or UTF-16 without a byte order mark; give a YAML or JSON file, saved as UTF-8")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(decoded))
	// Each of several concatenated files may bring its own mark.
	text = strings.ReplaceAll(strings.TrimLeft(text, byteOrderMark), "\n"+byteOrderMark, "\n")
	text = strings.TrimSuffix(text, dosEndOfFile)

	// The decoder gives U+FFFD for a broken UTF-16 unit. In valid UTF-8 it is a character like any other.
	number, valid := 0, utf8.Valid(data)
	for line := range strings.Lines(text) {
		number++
		if !valid && strings.ContainsRune(line, utf8.RuneError) {
			return "", remarkf(number, "this line is not valid UTF-8 or UTF-16; save the file as UTF-8")
		}
		if i := strings.IndexFunc(line, isControl); i >= 0 {
			return "", remarkf(number, "this line holds the control character %U; remove it", line[i])
		}
	}
	if !strings.HasSuffix(text, "\n") {
		// kubectl does the same, which shows in a block scalar on the last line.
		text += "\n"
	}
	return text, nil
}

func isControl(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r'
}
