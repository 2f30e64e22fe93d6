package batch

import (
	"errors"
	"fmt"
)

// Every error from Validate and Reader matches exactly one of these under errors.Is.
var (
	// ErrCorrupt means damage that sending again may cure: Kafka's CORRUPT_MESSAGE.
	ErrCorrupt = errors.New("corrupt batch")
	// ErrInvalid means a batch that breaks the format or a rule: Kafka's INVALID_RECORD.
	ErrInvalid = errors.New("invalid batch")
	// ErrTimestamp means a timestamp that the topic refuses: Kafka's INVALID_TIMESTAMP.
	ErrTimestamp = errors.New("invalid timestamp")
	// ErrCompression means a codec that is unknown or not allowed: Kafka's UNSUPPORTED_COMPRESSION_TYPE.
	ErrCompression = errors.New("unsupported compression")
	// ErrTooLarge means that compressed records need more room than the caller
	// allowed, or are damaged so near the limit that only more room can tell.
	ErrTooLarge = errors.New("batch inflates beyond the size limit")
)

// RecordError blames a well-formed record that breaks one of the Rules.
type RecordError struct {
	// Index is the record's position in its batch, from 0.
	Index int32
	// Next blames a further record of the batch, or is nil. A chain has at most 16 links.
	Next *RecordError

	cause error
}

// Error names the record and the rule that it breaks.
func (e *RecordError) Error() string { return fmt.Sprintf("record %d: %v", e.Index, e.cause) }

// Unwrap returns an error that matches ErrInvalid or ErrTimestamp.
func (e *RecordError) Unwrap() error { return e.cause }

func fault(kind error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", kind, fmt.Sprintf(format, args...))
}
