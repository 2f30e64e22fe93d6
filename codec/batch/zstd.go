package batch

import (
	"cmp"
	"errors"

	"github.com/klauspost/compress/zstd"
)

const (
	// zstdMaxWindowBytes is what libzstd, and so most consumers, will decode. A
	// frame's window costs nothing here, because the output buffer serves as it.
	zstdMaxWindowBytes = 128 << 20
	zstdMaxBlockBytes  = 128 << 10
	// zstdMaxRatio follows from a block of one repeated byte, which takes 4.
	zstdMaxRatio = zstdMaxBlockBytes / 4
	// zstdEncoderWindowBytes covers a batch of Kafka's default maximum size.
	zstdEncoderWindowBytes = 1 << 20
	zstdDefaultLevel       = 3
)

// With a concurrency of one, neither kind starts goroutines or needs closing.
var (
	zstdEncoders = [...]pool[zstd.Encoder]{
		zstd.SpeedFastest:           {create: zstdEncoderAt(zstd.SpeedFastest)},
		zstd.SpeedDefault:           {create: zstdEncoderAt(zstd.SpeedDefault)},
		zstd.SpeedBetterCompression: {create: zstdEncoderAt(zstd.SpeedBetterCompression)},
		zstd.SpeedBestCompression:   {create: zstdEncoderAt(zstd.SpeedBestCompression)},
	}
	zstdDecoders = pool[zstd.Decoder]{create: func() *zstd.Decoder {
		return must(zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true),
			zstd.WithDecoderMaxWindow(zstdMaxWindowBytes)))
	}}
)

func zstdEncoderAt(speed zstd.EncoderLevel) func() *zstd.Encoder {
	return func() *zstd.Encoder {
		return must(zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderCRC(false),
			zstd.WithEncoderLevel(speed), zstd.WithWindowSize(zstdEncoderWindowBytes)))
	}
}

// must is for constructors that fail only on a bad constant.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func compressZstd(dst, src []byte, level int) []byte {
	encoders := &zstdEncoders[zstd.EncoderLevelFromZstd(cmp.Or(level, zstdDefaultLevel))]
	e := encoders.get()
	dst = e.EncodeAll(src, dst)
	encoders.put(e)
	return dst
}

// inflateZstd starts again in a larger buffer whenever one proves too small,
// since streaming encoders such as Java's do not state the content size.
func inflateZstd(dst, src []byte, limitBytes int) ([]byte, error) {
	var header zstd.Header
	if err := header.Decode(src); err != nil {
		return dst, err
	}
	mostBytes := zstdMaxRatio * len(src)
	switch {
	case header.FrameContentSize > uint64(mostBytes):
		return dst, errCutShort
	case header.FrameContentSize > uint64(limitBytes):
		return dst, ErrTooLarge
	}
	d := zstdDecoders.get()
	defer zstdDecoders.put(d)
	for size := max(int(header.FrameContentSize), len(src)); ; size = cap(dst) + 1 {
		dst = reserve(dst, size, limitBytes)
		into := room(dst, limitBytes)
		out, err := d.DecodeAll(src, into[:0])
		switch {
		case err == nil && len(out) <= len(into):
			if cap(out) != cap(into) { // the decoder wanted slack and moved to a buffer of its own
				copy(into, out)
			}
			return dst[:len(out)], nil
		// Running out of room in the middle of a block has no error of its own.
		case !errors.Is(err, zstd.ErrDecoderSizeExceeded) && len(into)-len(out) > 2*zstdMaxBlockBytes:
			return dst, err
		case len(into) >= mostBytes:
			return dst, errCutShort
		case len(into) == limitBytes:
			return dst, ErrTooLarge
		}
	}
}
