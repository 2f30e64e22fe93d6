package batch

import (
	"encoding/binary"
	"errors"
	"math/bits"
)

// Record is one message. A nil Key or Value is null, which differs from empty.
type Record struct {
	Offset int64
	// Timestamp is in Unix milliseconds, or -1 for none.
	Timestamp  int64
	Key, Value []byte
	Headers    []Header
}

// Header is a named value attached to a record. A nil Value is null; a Key cannot be.
type Header struct {
	Key, Value []byte
}

// A record is a run of zigzag varints and the bytes that they measure:
//
//	length | attributes (one unused byte) | timestamp delta | offset delta |
//	key length, key | value length, value |
//	header count | { key length, key | value length, value } ...
//
// A length of -1 is null. Only the timestamp delta may exceed 32 bits.

const maxVarint32Bytes = 5

func appendRecord(dst []byte, r *Record, timestampDelta, offsetDelta int64) []byte {
	length := 1 + varintBytes(timestampDelta) + varintBytes(offsetDelta) +
		fieldBytes(r.Key) + fieldBytes(r.Value) + varintBytes(int64(len(r.Headers)))
	for _, h := range r.Headers {
		length += fieldBytes(h.Key) + fieldBytes(h.Value)
	}
	dst = append(binary.AppendVarint(dst, int64(length)), 0)
	dst = binary.AppendVarint(dst, timestampDelta)
	dst = binary.AppendVarint(dst, offsetDelta)
	dst = appendNullable(appendNullable(dst, r.Key), r.Value)
	dst = binary.AppendVarint(dst, int64(len(r.Headers)))
	for _, h := range r.Headers {
		dst = appendNullable(appendField(dst, h.Key), h.Value)
	}
	return dst
}

func appendField(dst, field []byte) []byte {
	return append(binary.AppendVarint(dst, int64(len(field))), field...)
}

func appendNullable(dst, field []byte) []byte {
	if field == nil {
		return binary.AppendVarint(dst, absent)
	}
	return appendField(dst, field)
}

// fieldBytes holds for null too, since -1 and 0 both take one byte.
func fieldBytes(field []byte) int { return varintBytes(int64(len(field))) + len(field) }

func varintBytes(v int64) int { return (bits.Len64(uint64(v<<1^v>>63)|1) + 6) / 7 }

var (
	errVarint      = errors.New("a varint is cut short or too wide")
	errLength      = errors.New("a length is negative or runs past the end")
	errHeaderCount = errors.New("the header count is negative or more than the record can hold")
	errSlack       = errors.New("bytes are left over after the last header")
)

// cursor consumes the fields of records. Its first error sticks and empties it.
type cursor struct {
	rest []byte
	err  error
}

// record decodes the next record, with its offset and timestamp as deltas, and
// returns its headers for header to consume.
func (c *cursor) record(r *Record) (headers cursor, headerCount int32) {
	body := cursor{rest: c.take(c.varint32())}
	if c.err != nil {
		return *c, 0
	}
	body.take(1)
	r.Timestamp = body.varint64()
	r.Offset = int64(body.varint32())
	r.Key = body.nullable()
	r.Value = body.nullable()
	headerCount = body.varint32()
	if headerCount < 0 || int(headerCount) > len(body.rest)/2 {
		body.fail(errHeaderCount)
		return body, 0
	}
	return body, headerCount
}

func (c *cursor) header() Header {
	key := c.take(c.varint32())
	return Header{Key: key, Value: c.nullable()}
}

// end returns the cursor's error, counting unread bytes as one.
func (c *cursor) end() error {
	if len(c.rest) > 0 {
		return errSlack
	}
	return c.err
}

func (c *cursor) varint64() int64 {
	v, n := binary.Varint(c.rest)
	if n <= 0 {
		c.fail(errVarint)
		return 0
	}
	c.rest = c.rest[n:]
	return v
}

func (c *cursor) varint32() int32 {
	v, n := binary.Varint(c.rest)
	if n <= 0 || n > maxVarint32Bytes || v != int64(int32(v)) {
		c.fail(errVarint)
		return 0
	}
	c.rest = c.rest[n:]
	return int32(v)
}

func (c *cursor) nullable() []byte {
	length := c.varint32()
	if length == absent {
		return nil
	}
	return c.take(length)
}

func (c *cursor) take(length int32) []byte {
	if length < 0 || int(length) > len(c.rest) {
		c.fail(errLength)
		return nil
	}
	field := c.rest[:length:length]
	c.rest = c.rest[length:]
	return field
}

func (c *cursor) fail(err error) {
	if c.err == nil {
		c.rest, c.err = nil, err
	}
}
