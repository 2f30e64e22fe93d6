package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

var (
	utf8Mark      = []byte("\xef\xbb\xbf")
	errLineLength = errors.New("it is too long")
)

// lineReader splits input into lines, whichever way the system that wrote it ends them.
type lineReader struct {
	input    *bufio.Reader
	maxBytes int
	number   int // of the last line begun
}

// next returns a line of its own memory, without its LF or CRLF, or io.EOF. A
// last line needs no ending, unless the input was cut off by an error.
func (r *lineReader) next() ([]byte, error) {
	r.number++
	line, err := []byte{}, bufio.ErrBufferFull
	for errors.Is(err, bufio.ErrBufferFull) {
		var piece []byte
		piece, err = r.input.ReadSlice('\n')
		if line = append(line, piece...); len(line) > r.maxBytes {
			return nil, errLineLength
		}
	}
	if r.number == 1 {
		if bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff")) {
			return nil, errors.New("the input is UTF-16; convert it with 'iconv -f UTF-16 -t UTF-8'")
		}
		line = bytes.TrimPrefix(line, utf8Mark)
	}
	if err != nil && (!errors.Is(err, io.EOF) || len(line) == 0) {
		return nil, err
	}
	line = bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r"))
	if r.number == 1 && err != nil && bytes.Contains(line, []byte("\r")) {
		return nil, errors.New(`the input's lines end in CR alone; convert it with "tr '\r' '\n'"`)
	}
	return line, nil
}

// inputFormat says how a line becomes a record.
type inputFormat struct {
	json      bool
	separator []byte
	key       []byte // for records that have none of their own
	headers   []batch.Header
}

// skips reports whether line stands for no record. In plain text an empty line is an empty value.
func (f *inputFormat) skips(line []byte) bool {
	return len(bytes.TrimSpace(line)) == 0 && (f.json || len(f.separator) > 0 && !bytes.Contains(line, f.separator))
}

func (f *inputFormat) parse(line []byte) (r batch.Record, err error) {
	r = batch.Record{Timestamp: -1, Value: line}
	switch {
	case f.json:
		if r, err = fromJSON(line); err != nil {
			return r, fmt.Errorf(`%w; --json takes one {"key": ..., "value": ...} on each line, and without it lines are sent as they are`, err)
		}
	case len(f.separator) > 0:
		var found bool
		if r.Key, r.Value, found = bytes.Cut(line, f.separator); !found {
			return r, fmt.Errorf("%.40q has no %q after a key; check --key-separator", line, f.separator)
		}
	}
	if r.Key == nil {
		r.Key = f.key
	}
	if r.Timestamp < 0 {
		r.Timestamp = time.Now().UnixMilli()
	}
	r.Headers = append(r.Headers, f.headers...)
	return r, nil
}

// separatorOf lets a tab be typed as \t.
func separatorOf(flag string) []byte {
	if flag == `\t` {
		return []byte("\t")
	}
	return []byte(flag)
}
