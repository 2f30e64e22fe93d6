package native

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
)

// MaxStringBytes is the longest string. It is Kafka's limit, since the same
// names reach Kafka's clients and stored formats.
const MaxStringBytes = math.MaxInt16

var (
	errCutShort   = errors.New("a field runs past the end of the payload")
	errLeftOver   = errors.New("bytes are left after the last field")
	errBool       = errors.New("a boolean is neither 0 nor 1")
	errLongString = fmt.Errorf("a string is longer than %d bytes", MaxStringBytes)
	errLongFrame  = errors.New("the payload is longer than 4 GiB")
)

// Message is a payload outside the data path. Only this package defines them.
type Message interface {
	// fields visits the fields in wire order, so one layout serves both directions.
	fields(*coder)
}

// AppendFrame appends a header and a message to dst. On an error dst is returned as it was.
func AppendFrame(dst []byte, op Opcode, id uint32, m Message) ([]byte, error) {
	return appendFrame(dst, Header{Opcode: op, ID: id}, m)
}

func appendFrame(dst []byte, header Header, m Message) ([]byte, error) {
	c := coder{data: header.Append(dst)}
	m.fields(&c)
	payloadBytes := len(c.data) - len(dst) - HeaderBytes
	if uint64(payloadBytes) > math.MaxUint32 {
		c.fail(errLongFrame)
	}
	if c.err != nil {
		return dst, c.err
	}
	binary.BigEndian.PutUint32(c.data[len(dst)+lengthAt:], uint32(payloadBytes))
	return c.data, nil
}

// Decode fills m from a whole payload. m keeps no reference to the payload.
// Empty lists and byte strings decode as nil.
func Decode(payload []byte, m Message) error {
	c := coder{data: payload, decoding: true}
	m.fields(&c)
	return c.finish()
}

// coder moves fields to or from the wire. Its first error sticks and empties
// it, after which every field decodes as zero.
type coder struct {
	data     []byte // what is encoded so far, or what is left to decode
	decoding bool
	err      error
}

func (c *coder) fail(err error) {
	if c.err == nil {
		c.data, c.err = nil, err
	}
}

func (c *coder) finish() error {
	if len(c.data) > 0 {
		c.fail(errLeftOver)
	}
	return c.err
}

func (c *coder) take(sizeBytes uint32) []byte {
	if uint64(sizeBytes) > uint64(len(c.data)) {
		c.fail(errCutShort)
		return nil
	}
	field := c.data[:sizeBytes]
	c.data = c.data[sizeBytes:]
	return field
}

// integer moves the low sizeBytes of value, big-endian, and returns the field's value.
func (c *coder) integer(value uint64, sizeBytes uint32) uint64 {
	if !c.decoding {
		for shift := int(sizeBytes-1) * 8; shift >= 0; shift -= 8 {
			c.data = append(c.data, byte(value>>shift))
		}
		return value
	}
	value = 0
	for _, b := range c.take(sizeBytes) {
		value = value<<8 | uint64(b)
	}
	return value
}

// number writes to the field only when decoding, so a shared message can be encoded concurrently.
func number[T ~uint8 | ~int16 | ~uint16 | ~int32 | ~uint32 | ~int64](c *coder, field *T, sizeBytes uint32) {
	if value := c.integer(uint64(*field), sizeBytes); c.decoding {
		*field = T(value)
	}
}

func (c *coder) int16(field *int16)   { number(c, field, 2) }
func (c *coder) uint16(field *uint16) { number(c, field, 2) }
func (c *coder) int32(field *int32)   { number(c, field, 4) }
func (c *coder) uint32(field *uint32) { number(c, field, 4) }
func (c *coder) int64(field *int64)   { number(c, field, 8) }

func (c *coder) bool(field *bool) {
	var value uint8
	if *field {
		value = 1
	}
	if number(c, &value, 1); value > 1 {
		c.fail(errBool)
	} else if c.decoding {
		*field = value == 1
	}
}

func (c *coder) id(field *[16]byte) {
	if c.decoding {
		copy(field[:], c.take(uint32(len(field))))
	} else {
		c.data = append(c.data, field[:]...)
	}
}

func (c *coder) string(field *string) {
	switch length := c.integer(uint64(len(*field)), 2); {
	case length > MaxStringBytes:
		c.fail(errLongString)
	case c.decoding:
		*field = string(c.take(uint32(length)))
	default:
		c.data = append(c.data, *field...)
	}
}

func (c *coder) bytes(field *[]byte) {
	switch length := c.integer(uint64(len(*field)), 4); {
	case !c.decoding:
		c.data = append(c.data, *field...)
	case length == 0:
		*field = nil
	default:
		*field = bytes.Clone(c.take(uint32(length)))
	}
}

// list moves a count and that many elements. A decoded list grows by the
// elements that are there, never by what the count claims.
func list[T any](c *coder, field *[]T, element func(*coder, *T)) {
	count := c.integer(uint64(len(*field)), 4)
	if !c.decoding {
		for i := range *field {
			element(c, &(*field)[i])
		}
		return
	}
	*field = nil
	for ; count > 0 && c.err == nil; count-- {
		var zero T
		*field = append(*field, zero)
		element(c, &(*field)[len(*field)-1])
	}
}

// structs is list for elements that have fields of their own.
func structs[T any, P interface {
	*T
	Message
}](c *coder, field *[]T) {
	list(c, field, func(c *coder, element *T) { P(element).fields(c) })
}
