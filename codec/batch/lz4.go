package batch

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/pierrec/lz4/v4"
)

// An LZ4 frame, little-endian throughout:
//
//	magic uint32 | flags | block size code | [content size uint64] | header checksum byte |
//	{ length uint32, top bit set if stored as is | block | [checksum uint32] } ... |
//	0 uint32 | [content checksum uint32]
//
// Frames are taken apart here, not by the library's stream reader, so that blocks
// are decoded straight into place and the stated block size reserves nothing.
const (
	lz4Magic   = "\x04\x22\x4d\x18"
	lz4FlagsAt = len(lz4Magic)

	// lz4BaseFlags is version 1 with independent blocks and no dictionary, the
	// only kind that Java consumers read.
	lz4BaseFlags           = 0x60
	lz4BlockChecksumFlag   = 0x10
	lz4ContentSizeFlag     = 0x08
	lz4ContentChecksumFlag = 0x04
	lz4OptionalFlags       = lz4BlockChecksumFlag | lz4ContentSizeFlag | lz4ContentChecksumFlag

	lz4StoredBit = 1 << 31
	// lz4MaxRatio follows from a byte of match length standing for at most 255.
	lz4MaxRatio = 255

	// Frames are written as Java writes them: 64 KiB blocks and no options.
	lz4WrittenHeader     = lz4Magic + "\x60\x40\x82"
	lz4WrittenBlockBytes = 64 << 10

	lz4DefaultLevel = 9
	lz4MaxLevel     = 17
)

var (
	errLZ4Magic      = errors.New("no frame magic")
	errLZ4Descriptor = errors.New("the frame is not version 1 with independent blocks of 64 KiB to 4 MiB and no dictionary")
	errLZ4Checksum   = errors.New("a header or block checksum does not match")
	errLZ4BlockSize  = errors.New("a block is larger than the frame allows")
)

func compressLZ4(dst, src []byte, level int) []byte {
	dst = append(dst, lz4WrittenHeader...)
	for plain := range slices.Chunk(src, lz4WrittenBlockBytes) {
		dst = slices.Grow(dst, 4+lz4.CompressBlockBound(len(plain)))
		n, err := compressLZ4Block(dst[len(dst)+4:cap(dst)], plain, level)
		if err != nil || n == 0 || n >= len(plain) {
			dst = append(binary.LittleEndian.AppendUint32(dst, uint32(len(plain))|lz4StoredBit), plain...)
			continue
		}
		dst = binary.LittleEndian.AppendUint32(dst, uint32(n))
		dst = dst[:len(dst)+n]
	}
	return binary.LittleEndian.AppendUint32(dst, 0)
}

// compressLZ4Block follows Kafka, where the default level means the fast
// compressor and every other one the thorough compressor.
func compressLZ4Block(dst, src []byte, level int) (int, error) {
	if level <= 0 || level == lz4DefaultLevel {
		return lz4.CompressBlock(src, dst, nil)
	}
	searchDepth := lz4.CompressionLevel(1) << (min(level, lz4MaxLevel) - 1)
	return lz4.CompressBlockHC(src, dst, searchDepth, nil, nil)
}

type lz4Frame struct {
	rest          []byte
	flags         byte
	maxBlockBytes int
}

// inflateLZ4 reads one frame. Like Kafka it passes over the content size, the
// content checksum and whatever follows the frame.
func inflateLZ4(dst, src []byte, limitBytes int) ([]byte, error) {
	frame, err := openLZ4Frame(src)
	for err == nil {
		var block []byte
		var stored bool
		switch block, stored, err = frame.nextBlock(); {
		case block == nil:
			return dst, err
		case !stored:
			dst, err = appendLZ4Block(dst, block, frame.maxBlockBytes, limitBytes)
		case len(block) > limitBytes-len(dst):
			err = ErrTooLarge
		default:
			dst = append(reserve(dst, len(block), limitBytes), block...)
		}
	}
	return dst, err
}

func openLZ4Frame(src []byte) (lz4Frame, error) {
	checksumAt := lz4FlagsAt + 2
	if len(src) <= checksumAt || string(src[:lz4FlagsAt]) != lz4Magic {
		return lz4Frame{}, errLZ4Magic
	}
	flags, sizeCode := src[lz4FlagsAt], src[lz4FlagsAt+1]
	if flags&^lz4OptionalFlags != lz4BaseFlags || sizeCode&^0x30 != 0x40 {
		return lz4Frame{}, errLZ4Descriptor
	}
	if flags&lz4ContentSizeFlag != 0 {
		checksumAt += 8
	}
	if len(src) <= checksumAt {
		return lz4Frame{}, errCutShort
	}
	if src[checksumAt] != byte(xxhash32(src[lz4FlagsAt:checksumAt])>>8) {
		return lz4Frame{}, errLZ4Checksum
	}
	return lz4Frame{rest: src[checksumAt+1:], flags: flags, maxBlockBytes: 1 << (8 + 2*(sizeCode>>4))}, nil
}

// nextBlock returns a nil block at the end of the frame and on an error.
func (f *lz4Frame) nextBlock() (block []byte, stored bool, err error) {
	if len(f.rest) < 4 {
		return nil, false, errCutShort
	}
	word, rest := binary.LittleEndian.Uint32(f.rest), f.rest[4:]
	size := int(word &^ lz4StoredBit)
	checked := f.flags&lz4BlockChecksumFlag != 0
	if size == 0 {
		checked = f.flags&lz4ContentChecksumFlag != 0
	}
	end := size
	if checked {
		end += 4
	}
	switch {
	case size > f.maxBlockBytes:
		return nil, false, errLZ4BlockSize
	case end > len(rest):
		return nil, false, errCutShort
	case size == 0:
		return nil, false, nil
	case checked && binary.LittleEndian.Uint32(rest[size:]) != xxhash32(rest[:size]):
		return nil, false, errLZ4Checksum
	}
	f.rest = rest[end:]
	return rest[:size], word&lz4StoredBit != 0, nil
}

// appendLZ4Block tries ever more room, because a block does not state its
// inflated size and the decoder cannot tell a lack of room from damage.
func appendLZ4Block(dst, block []byte, maxBlockBytes, limitBytes int) ([]byte, error) {
	mostBytes := min(maxBlockBytes, lz4MaxRatio*len(block))
	for size := len(block); ; {
		dst = reserve(dst, size, limitBytes)
		into := room(dst, min(limitBytes, len(dst)+mostBytes))
		if len(into) == 0 {
			return dst, ErrTooLarge
		}
		n, err := lz4.UncompressBlock(block, into)
		switch {
		case err == nil:
			return dst[:len(dst)+n], nil
		case len(into) == mostBytes:
			return dst, err
		case cap(dst) >= limitBytes:
			return dst, ErrTooLarge
		}
		size = len(into) + 1
	}
}
