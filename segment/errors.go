package segment

import (
	"errors"
	"fmt"
)

var (
	// ErrWouldBlock means that the call needs the disk first. Away from the reactor, call MakeRoom and retry an
	// Append, or repeat a Read with MayBlock.
	ErrWouldBlock = errors.New("the log would have to wait for the disk")
	// ErrOutOfRange means that an offset is below the log's start or beyond its end.
	ErrOutOfRange = errors.New("the offset is outside the log")
	// ErrClosed means that the log was closed.
	ErrClosed = errors.New("the log is closed")
	// ErrRewriting means that the call must wait until a Rewrite has ended.
	ErrRewriting = errors.New("the log is being rewritten")

	// errReplaced sends a reader back for a later view. It never leaves the package.
	errReplaced = errors.New("the segment has been replaced")
)

// DamageError reports bytes that are wrong or missing and that no crash explains. It is returned as a pointer.
type DamageError struct {
	File          string
	PositionBytes int64 // where the first bad batch starts; the bytes before it are not in question
	Cause         string
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s", e.File, e.PositionBytes, e.Cause)
}

func damaged(path string, positionBytes int64, format string, args ...any) *DamageError {
	return &DamageError{File: path, PositionBytes: positionBytes, Cause: fmt.Sprintf(format, args...)}
}

// asDamage returns the damage that err reports, or nil.
func asDamage(err error) *DamageError {
	damage, _ := errors.AsType[*DamageError](err)
	return damage
}
