package kafka

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

const maxUvarintBytes = 5

var (
	errCutShort = errors.New("a field runs past the end of the frame")
	errVarint   = errors.New("a varint is cut short or too large")
	errNull     = errors.New("a field that cannot be null has a negative length")
	errString   = fmt.Errorf("a string is longer than %d bytes", math.MaxInt16)
)

// decoder consumes the protocol's primitive types. Its first error sticks and
// empties it, after which every read yields zero.
type decoder struct {
	rest     []byte
	version  int16
	flexible bool // lengths are varints, and structures end in tagged fields
	err      error
}

func checkVersion(request string, version, minVersion, maxVersion int16) error {
	if version < minVersion || version > maxVersion {
		return fmt.Errorf("%s version %d is outside the supported %d to %d", request, version, minVersion, maxVersion)
	}
	return nil
}

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.rest, d.err = nil, err
	}
}

func (d *decoder) errorIn(what string) error {
	if d.err == nil {
		return nil
	}
	return fmt.Errorf("malformed %s: %w", what, d.err)
}

func (d *decoder) take(n int) []byte {
	if n > len(d.rest) {
		d.fail(errCutShort)
		return nil
	}
	field := d.rest[:n:n]
	d.rest = d.rest[n:]
	return field
}

func (d *decoder) int8() int8 {
	if b := d.take(1); len(b) == 1 {
		return int8(b[0])
	}
	return 0
}

func (d *decoder) int16() int16 {
	if b := d.take(2); len(b) == 2 {
		return int16(binary.BigEndian.Uint16(b))
	}
	return 0
}

func (d *decoder) int32() int32 {
	if b := d.take(4); len(b) == 4 {
		return int32(binary.BigEndian.Uint32(b))
	}
	return 0
}

func (d *decoder) int64() int64 {
	if b := d.take(8); len(b) == 8 {
		return int64(binary.BigEndian.Uint64(b))
	}
	return 0
}

func (d *decoder) uvarint() int {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 || n > maxUvarintBytes || v > math.MaxInt32 {
		d.fail(errVarint)
		return 0
	}
	d.rest = d.rest[n:]
	return int(v)
}

// length reads the length of bytes or of an array, which is negative for null.
func (d *decoder) length() int {
	if d.flexible {
		return d.uvarint() - 1
	}
	return int(d.int32())
}

func (d *decoder) arrayLength() int {
	n := d.length()
	if n < 0 {
		d.fail(errNull)
		return 0
	}
	return n
}

func (d *decoder) nullableBytes() []byte { return d.takeNullable(d.length()) }

func (d *decoder) nullableString() []byte {
	if !d.flexible {
		return d.takeNullable(int(d.int16()))
	}
	s := d.nullableBytes()
	if len(s) > math.MaxInt16 {
		d.fail(errString)
	}
	return s
}

func (d *decoder) string() []byte {
	s := d.nullableString()
	if s == nil {
		d.fail(errNull)
	}
	return s
}

func (d *decoder) takeNullable(n int) []byte {
	if n < 0 {
		return nil
	}
	return d.take(n)
}

// taggedField consumes a structure's tagged fields and returns the value of the
// wanted one, or nil.
func (d *decoder) taggedField(wanted int) (value []byte) {
	if !d.flexible {
		return nil
	}
	for left := d.uvarint(); left > 0 && d.err == nil; left-- {
		tag := d.uvarint()
		if field := d.take(d.uvarint()); tag == wanted {
			value = field
		}
	}
	return value
}

func (d *decoder) skipTags() { d.taggedField(-1) }
