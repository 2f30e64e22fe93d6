package batch

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/snappy"
)

// Clients send either one raw snappy block, or the framing of Java's xerial library:
//
//	magic (8 bytes) | version int32 | oldest compatible version int32 | { length int32 | raw block } ...
//
// Kafka reads neither version.
const (
	xerialMagic       = "\x82SNAPPY\x00"
	xerialHeaderBytes = len(xerialMagic) + 8
	// snappyMaxRatio follows from the densest element, which copies 64 bytes and takes 3.
	snappyMaxRatio = 22
)

// compressSnappy writes a raw block, which every client reads.
func compressSnappy(dst, src []byte, _ int) []byte {
	dst = slices.Grow(dst, s2.MaxEncodedLen(len(src)))
	block := s2.EncodeSnappy(dst[len(dst):cap(dst)], src)
	return dst[:len(dst)+len(block)]
}

func inflateSnappy(dst, src []byte, limitBytes int) ([]byte, error) {
	if !hasXerialHeader(src) {
		return appendSnappyBlock(dst, src, limitBytes)
	}
	for len(src) > 0 {
		// Streams may be concatenated, so a header can stand in place of any block.
		if hasXerialHeader(src) {
			src = src[xerialHeaderBytes:]
			continue
		}
		if len(src) < 4 || int(binary.BigEndian.Uint32(src)) > len(src)-4 {
			return dst, errCutShort
		}
		end := 4 + int(binary.BigEndian.Uint32(src))
		var err error
		if dst, err = appendSnappyBlock(dst, src[4:end], limitBytes); err != nil {
			return dst, err
		}
		src = src[end:]
	}
	return dst, nil
}

func hasXerialHeader(src []byte) bool {
	return len(src) >= xerialHeaderBytes && bytes.HasPrefix(src, []byte(xerialMagic))
}

func appendSnappyBlock(dst, block []byte, limitBytes int) ([]byte, error) {
	size, err := snappy.DecodedLen(block)
	switch {
	case err != nil:
		return dst, err
	case size > snappyMaxRatio*len(block):
		return dst, errCutShort
	case size > limitBytes-len(dst):
		return dst, ErrTooLarge
	}
	dst = reserve(dst, size, limitBytes)
	// Plain Decode also takes the S2 extensions, which consumers cannot read.
	if _, err := snappy.DecodeStrict(room(dst, limitBytes), block); err != nil {
		return dst, err
	}
	return dst[:len(dst)+size], nil
}
