package lister

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

const (
	// A response is protobufMagic and a runtime.Unknown, whose field unknownRaw holds the list.
	protobufMagic = "k8s\x00"
	unknownRaw    = 2
)

var errProtobuf = errors.New("the response is not the protobuf of a list")

// eachField visits the fields of the list in a response as they arrive. Each is a valid encoding of a part of
// the list, and may be overwritten after the call.
func eachField(r *bufio.Reader, visit func(field []byte) error) error {
	if magic, err := r.Peek(len(protobufMagic)); err != nil {
		return err
	} else if string(magic) != protobufMagic {
		return errProtobuf
	}
	_, _ = r.Discard(len(protobufMagic)) // it has been peeked at
	var field bytes.Buffer
	number, left, err := readHeader(r)
	for ; err == nil && number != unknownRaw; number, left, err = readHeader(r) {
		if _, err := r.Discard(left); err != nil {
			return err
		}
	}
	for ; err == nil && left > 0; left -= field.Len() {
		if err = readField(r, &field); err == nil {
			err = visit(field.Bytes())
		}
	}
	if err == nil {
		// A checksum comes last, and only a response that is read to its end leaves its connection open.
		_, err = r.WriteTo(io.Discard)
	}
	return err
}

func readField(r *bufio.Reader, field *bytes.Buffer) error {
	number, size, err := readHeader(r)
	if err != nil {
		return err
	}
	field.Reset()
	field.Write(protowire.AppendVarint(protowire.AppendTag(field.AvailableBuffer(), number, protowire.BytesType), uint64(size)))
	_, err = io.CopyN(field, r, int64(size))
	return err
}

// readHeader begins a field that has a length, as all of a list's and its envelope's have.
func readHeader(r io.ByteReader) (number protowire.Number, size int, _ error) {
	tag, err := binary.ReadUvarint(r)
	if err != nil {
		return 0, 0, err
	}
	number, form := protowire.DecodeTag(tag)
	length, err := binary.ReadUvarint(r)
	if err == nil && (form != protowire.BytesType || length > math.MaxInt) {
		err = errProtobuf
	}
	return number, int(length), err
}
