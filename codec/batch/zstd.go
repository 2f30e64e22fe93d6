package batch

import (
	"errors"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// zstdMaxWindowBytes is what libzstd, and so most consumers, will decode. A
	// frame's window costs nothing here, because the output buffer serves as it.
	zstdMaxWindowBytes = 128 << 20
	// zstdEncoderWindowBytes covers a batch of Kafka's default maximum size.
	zstdEncoderWindowBytes = 1 << 20
)

// With a concurrency of one, neither kind starts goroutines or needs closing.
var (
	zstdEncoders = sync.Pool{New: func() any {
		return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(zstdEncoderWindowBytes)))
	}}
	zstdDecoders = sync.Pool{New: func() any {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true),
			zstd.WithDecoderMaxWindow(zstdMaxWindowBytes)))
	}}
)

// must is for constructors that fail only on a bad constant.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func compressZstd(dst, src []byte) []byte {
	e := zstdEncoders.Get().(*zstd.Encoder)
	dst = e.EncodeAll(src, dst)
	zstdEncoders.Put(e)
	return dst
}

// inflateZstd starts again in a larger buffer whenever one proves too small,
// since streaming encoders such as Java's do not state the content size.
func inflateZstd(dst, src []byte, limitBytes int) ([]byte, error) {
	var header zstd.Header
	if err := header.Decode(src); err != nil {
		return dst, err
	}
	if header.FrameContentSize > uint64(limitBytes) {
		return dst, ErrTooLarge
	}
	d := zstdDecoders.Get().(*zstd.Decoder)
	defer zstdDecoders.Put(d)
	for size := max(int(header.FrameContentSize), len(src)); ; size = cap(dst) + 1 {
		dst = reserve(dst, size, limitBytes)
		out, err := d.DecodeAll(src, room(dst, limitBytes)[:0])
		switch {
		case err == nil:
			// The decoder may have moved to a buffer of its own; ours stays the one to keep.
			if len(out) > 0 && &out[0] != &dst[:1][0] {
				return append(dst, out...), nil
			}
			return dst[:len(out)], nil
		case !errors.Is(err, zstd.ErrDecoderSizeExceeded):
			return dst, err
		case cap(dst) >= limitBytes:
			return dst, ErrTooLarge
		}
	}
}
