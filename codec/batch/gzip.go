package batch

import (
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/klauspost/compress/gzip"
)

type gzipEncoder struct {
	writer *gzip.Writer
	out    []byte
}

func (e *gzipEncoder) Write(p []byte) (int, error) {
	e.out = append(e.out, p...)
	return len(p), nil
}

type gzipDecoder struct {
	reader gzip.Reader
	in     bytes.Reader
	probe  [1]byte // tells a stream that ends at the limit from one that goes on
}

var (
	gzipEncoders [gzip.BestCompression + 1]pool[gzipEncoder] // by level
	gzipDecoders pool[gzipDecoder]
)

func compressGzip(dst, src []byte, level int) []byte {
	level = min(max(level, 0), gzip.BestCompression)
	e := gzipEncoders[level].get()
	if e.writer == nil {
		e.writer = must(gzip.NewWriterLevel(nil, cmp.Or(level, gzip.DefaultCompression)))
	}
	e.out = dst
	e.writer.Reset(e)
	// Neither call can fail, because e.Write cannot.
	_, _ = e.writer.Write(src)
	_ = e.writer.Close()
	dst, e.out = e.out, nil
	gzipEncoders[level].put(e)
	return dst
}

func inflateGzip(dst, src []byte, limitBytes int) ([]byte, error) {
	d := gzipDecoders.get()
	d.in.Reset(src)
	dst, err := d.inflate(dst, limitBytes)
	d.in.Reset(nil)
	gzipDecoders.put(d)
	return dst, err
}

func (d *gzipDecoder) inflate(dst []byte, limitBytes int) ([]byte, error) {
	if err := d.reader.Reset(&d.in); err != nil {
		return dst, err
	}
	for {
		dst = reserve(dst, 1, limitBytes)
		into := room(dst, limitBytes)
		if len(into) == 0 {
			into = d.probe[:]
		}
		n, err := d.reader.Read(into)
		if n > limitBytes-len(dst) {
			return dst, ErrTooLarge
		}
		dst = dst[:len(dst)+n]
		if errors.Is(err, io.EOF) {
			return dst, nil
		}
		if err != nil {
			return dst, err
		}
	}
}
