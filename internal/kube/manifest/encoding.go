package manifest

import (
	"bytes"
	"encoding/binary"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const (
	byteOrderMark = "\ufeff"
	// dosEndOfFile is what Windows' copy a+b appends.
	dosEndOfFile = "\x1a"
	// notUTF8 stands in for a broken UTF-16 or UTF-32 unit until it is reported.
	notUTF8 = 0xff
)

// decodeText turns a file into UTF-8 with plain line feeds and no byte order marks.
func decodeText(data []byte) (string, *remark) {
	encoding := "UTF-8"
	switch width, order := detectWide(data); width {
	case 2:
		encoding, data = "UTF-16", fromUTF16(data, order)
	case 4:
		encoding, data = "UTF-32", fromUTF32(data, order)
	}
	if looksBinary(data) {
		return "", remarkf(0, "this is a binary file; give a YAML or JSON manifest")
	}
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	// Each of several concatenated files may bring its own mark.
	text = strings.ReplaceAll(strings.TrimLeft(text, byteOrderMark), "\n"+byteOrderMark, "\n")
	text = strings.TrimSuffix(text, dosEndOfFile)

	number := 0
	for line := range strings.Lines(text) {
		number++
		if !utf8.ValidString(line) {
			return "", remarkf(number, "this line is not valid %s; save the file as UTF-8", encoding)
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

// detectWide recognises UTF-16 and UTF-32. Without a mark it relies on the first
// character being ASCII, as it is in any manifest.
func detectWide(data []byte) (width int, order binary.ByteOrder) {
	opens := func(unit uint32) bool { return unit == 0xfeff || (unit > 0 && unit < utf8.RuneSelf) }
	orders := []binary.ByteOrder{binary.LittleEndian, binary.BigEndian}
	for _, order := range orders {
		if len(data) >= 4 && opens(order.Uint32(data)) {
			return 4, order
		}
	}
	for _, order := range orders {
		if len(data) >= 2 && opens(uint32(order.Uint16(data))) {
			return 2, order
		}
	}
	return 1, nil
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	out := make([]byte, 0, len(data)/2)
	for len(data) >= 2 {
		r := rune(order.Uint16(data))
		data = data[2:]
		if utf16.IsSurrogate(r) && len(data) >= 2 {
			if pair := utf16.DecodeRune(r, rune(order.Uint16(data))); pair != utf8.RuneError {
				r, data = pair, data[2:]
			}
		}
		out = appendRune(out, r)
	}
	if len(data) > 0 {
		out = append(out, notUTF8)
	}
	return out
}

func fromUTF32(data []byte, order binary.ByteOrder) []byte {
	out := make([]byte, 0, len(data)/4)
	for ; len(data) >= 4; data = data[4:] {
		out = appendRune(out, rune(order.Uint32(data)))
	}
	if len(data) > 0 {
		out = append(out, notUTF8)
	}
	return out
}

func appendRune(out []byte, r rune) []byte {
	if !utf8.ValidRune(r) {
		return append(out, notUTF8)
	}
	return utf8.AppendRune(out, r)
}

func isControl(r rune) bool {
	return r < ' ' && r != '\t' && r != '\n' && r != '\r'
}

// looksBinary tells archives and programs from text with a stray character,
// which deserves a line number instead.
func looksBinary(data []byte) bool {
	head := data[:min(len(data), 1024)]
	controls := 0
	for _, b := range head {
		if isControl(rune(b)) {
			controls++
		}
	}
	return (controls > 4 && controls*20 > len(head)) || (bytes.IndexByte(data, 0) >= 0 && !utf8.Valid(data))
}
