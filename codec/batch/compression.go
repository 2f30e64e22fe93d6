package batch

import (
	"errors"
	"fmt"
)

// Compression is the codec of a batch's records, numbered as on the wire.
type Compression int8

// The codecs that Kafka defines.
const (
	None Compression = iota
	Gzip
	Snappy
	LZ4
	Zstd
)

var errCutShort = errors.New("the data is cut short")

type codec struct {
	name string
	// compress appends the compressed form of src to dst. Level 0 is the
	// default, and one that the codec lacks is taken for the nearest.
	compress func(dst, src []byte, level int) []byte
	// inflate decodes src into the empty buffer dst, or into a larger one, and
	// returns the buffer even on an error. It gives up with ErrTooLarge rather
	// than produce more than limitBytes, whatever sizes src claims.
	inflate func(dst, src []byte, limitBytes int) ([]byte, error)
}

var codecs = [...]codec{
	None:   {name: "none"},
	Gzip:   {"gzip", compressGzip, inflateGzip},
	Snappy: {"snappy", compressSnappy, inflateSnappy},
	LZ4:    {"lz4", compressLZ4, inflateLZ4},
	Zstd:   {"zstd", compressZstd, inflateZstd},
}

// String returns the name that Kafka's producers use for c.
func (c Compression) String() string {
	if !c.known() {
		return fmt.Sprintf("codec %d", int8(c))
	}
	return codecs[c].name
}

// ParseCompression is the inverse of String.
func ParseCompression(name string) (Compression, error) {
	for c := range codecs {
		if codecs[c].name == name {
			return Compression(c), nil
		}
	}
	return None, fault(ErrCompression, "%q is not one of none, gzip, snappy, lz4 and zstd", name)
}

func (c Compression) known() bool { return c >= None && c <= Zstd }

// records returns the encoded records of the whole batch b. Compressed ones are
// inflated into the empty buffer *scratch.
func (b Batch) records(scratch *[]byte, maxInflatedBytes int) ([]byte, error) {
	c, stored := b.Compression(), b[HeaderBytes:b.Size()]
	if c == None {
		return stored, nil
	}
	if !c.known() {
		return nil, fault(ErrCompression, "%v is unknown", c)
	}
	var err error
	*scratch, err = codecs[c].inflate(*scratch, stored, max(maxInflatedBytes, 0))
	switch {
	case err == nil:
		return *scratch, nil
	case errors.Is(err, ErrTooLarge):
		return nil, ErrTooLarge
	default:
		return nil, fault(ErrInvalid, "the records are not valid %v: %v", c, err)
	}
}
