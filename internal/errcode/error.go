package errcode

import (
	"context"
	"errors"
	"fmt"
)

// Error is a refusal that a client can act on: a code and its cause in words.
type Error struct {
	Code    Code
	Message string
}

// New returns an error with the given code and a formatted message.
func New(code Code, format string, args ...any) error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...)}
}

func (e *Error) Error() string { return e.Code.String() + ": " + e.Message }

// Of returns the code to answer err with. It is None for nil, and
// UnknownServerError for an error that carries no code.
func Of(err error) Code {
	if err == nil {
		return None
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return coded.Code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return RequestTimedOut
	}
	return UnknownServerError
}

// MessageOf returns the text to send beside Of(err). It is nil for a nil
// error, because some clients take any text for a failure.
func MessageOf(err error) *string {
	if err == nil {
		return nil
	}
	if coded, ok := errors.AsType[*Error](err); ok {
		return &coded.Message
	}
	return new(err.Error())
}
