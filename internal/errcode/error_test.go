package errcode

import (
	"context"
	"fmt"
	"io"
	"testing"
)

func TestOfFindsTheCode(t *testing.T) {
	for _, c := range []struct {
		err  error
		want Code
	}{
		{nil, None},
		{New(InvalidRecord, "no key"), InvalidRecord},
		{fmt.Errorf("wrapped: %w", New(CorruptMessage, "bad CRC")), CorruptMessage},
		{context.DeadlineExceeded, RequestTimedOut},
		{io.EOF, UnknownServerError},
	} {
		if got := Of(c.err); got != c.want {
			t.Errorf("Of(%v) = %v, want %v", c.err, got, c.want)
		}
	}
}

func TestMessageOf(t *testing.T) {
	if message := MessageOf(nil); message != nil {
		t.Errorf("success has the message %q", *message)
	}
	err := New(InvalidRecord, "record %d has no key", 3)
	if got := *MessageOf(err); got != "record 3 has no key" {
		t.Errorf("message = %q", got)
	}
	if got := err.Error(); got != "INVALID_RECORD: record 3 has no key" {
		t.Errorf("text = %q", got)
	}
}
