package kafka

import (
	"encoding/binary"
	"math"
)

const lengthPrefixBytes = 4

// encoder appends one response frame.
type encoder struct {
	out      []byte
	frameAt  int
	version  int16
	flexible bool
}

// beginFrame leaves room for the length prefix and writes the response header.
func (e *encoder) beginFrame(correlationID int32) {
	e.frameAt = len(e.out)
	e.int32(0)
	e.int32(correlationID)
	e.noTags()
}

// endFrame fills in the length, counting omittedBytes that the caller will splice in.
func (e *encoder) endFrame(omittedBytes int) []byte {
	frame := e.out[e.frameAt:]
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthPrefixBytes+omittedBytes))
	return e.out
}

func (e *encoder) int16(v int16) { e.out = binary.BigEndian.AppendUint16(e.out, uint16(v)) }

func (e *encoder) int32(v int32) { e.out = binary.BigEndian.AppendUint32(e.out, uint32(v)) }

func (e *encoder) int64(v int64) { e.out = binary.BigEndian.AppendUint64(e.out, uint64(v)) }

// length writes the length of bytes or of an array, or -1 for null.
func (e *encoder) length(n int) {
	if e.flexible {
		e.out = binary.AppendUvarint(e.out, uint64(n+1))
	} else {
		e.int32(int32(n))
	}
}

func (e *encoder) stringLength(n int) {
	if e.flexible {
		e.length(n)
	} else {
		e.int16(int16(n))
	}
}

// message writes a nullable string, cut to the longest that clients read.
func (e *encoder) message(text *string) {
	if text == nil {
		e.stringLength(-1)
		return
	}
	n := min(len(*text), math.MaxInt16)
	e.stringLength(n)
	e.out = append(e.out, (*text)[:n]...)
}

func (e *encoder) noTags() {
	if e.flexible {
		e.out = append(e.out, 0)
	}
}
