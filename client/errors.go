package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/clientsec"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// The errors that a program is likely to act on. Test for them with [errors.Is].
var (
	// ErrClosed is returned by a client, producer or consumer that was closed.
	ErrClosed = errors.New("closed")
	// ErrUnreachable means that no broker accepted a connection.
	ErrUnreachable = errors.New("no broker is reachable")
	// ErrProtocol means that the other end does not speak this client's protocol.
	ErrProtocol = errors.New("protocol error")
	// ErrTLS means that one side does not trust the other's certificate, or that only one speaks TLS.
	ErrTLS = clientsec.ErrTLS
	// ErrAuthentication means that a broker did not accept [Config.SASL] or its absence, or could not prove that it knows the password.
	ErrAuthentication = clientsec.ErrAuthentication
	// ErrNotAuthorized means that the ACLs do not give this user a right to a topic, a group or the cluster.
	ErrNotAuthorized = errors.New("not authorized")
	// ErrUnknownTopic means that a topic, or the partition of it, does not exist.
	ErrUnknownTopic = errors.New("unknown topic or partition")
	// ErrTopicExists means that a topic's name is taken.
	ErrTopicExists = errors.New("topic exists")
	// ErrUnknownGroup means that a group has neither members nor offsets.
	ErrUnknownGroup = errors.New("unknown group")
	// ErrTooLarge means that a message exceeds its topic's limit or the producer's buffer.
	ErrTooLarge = errors.New("message too large")
	// ErrDeliveryTimeout means that a message was not acknowledged in time. It may have been written.
	ErrDeliveryTimeout = errors.New("delivery timed out")
	// ErrOffsetOutOfRange means that a consumer with [ResetNone] has no position inside the log.
	ErrOffsetOutOfRange = errors.New("offset out of range")
	// ErrCorrupt means that a batch fails its checksum or cannot be decoded, here or at the broker.
	ErrCorrupt = errors.New("corrupt batch")
	// ErrNotAssigned means that a partition is not, or no longer, this consumer's.
	ErrNotAssigned = errors.New("partition not assigned")
	// ErrFenced means that another consumer has joined with this one's InstanceID.
	ErrFenced = errors.New("fenced by another member")
)

var sentinels = map[errcode.Code]error{
	errcode.UnknownTopicOrPartition: ErrUnknownTopic,
	errcode.UnknownTopicID:          ErrUnknownTopic,
	errcode.TopicAlreadyExists:      ErrTopicExists,
	errcode.GroupIDNotFound:         ErrUnknownGroup,
	errcode.MessageTooLarge:         ErrTooLarge,
	errcode.RecordListTooLarge:      ErrTooLarge,
	errcode.CorruptMessage:          ErrCorrupt,
	errcode.OffsetOutOfRange:        ErrOffsetOutOfRange,
	errcode.IllegalGeneration:       ErrNotAssigned,
	errcode.UnknownMemberID:         ErrNotAssigned,
	errcode.FencedInstanceID:        ErrFenced,

	errcode.TopicAuthorizationFailed:   ErrNotAuthorized,
	errcode.GroupAuthorizationFailed:   ErrNotAuthorized,
	errcode.ClusterAuthorizationFailed: ErrNotAuthorized,
}

// A BrokerError is a broker's refusal of a request.
type BrokerError struct {
	// Code is one of Kafka's error codes.
	Code    int16
	Message string
}

func (e *BrokerError) Error() string {
	if e.Message == "" {
		return errcode.Code(e.Code).String()
	}
	return fmt.Sprintf("%s (%v)", e.Message, errcode.Code(e.Code))
}

// Is matches the error variable of this package that stands for the code, if there is one.
func (e *BrokerError) Is(target error) bool { return sentinels[errcode.Code(e.Code)] == target }

// A PartitionError is what keeps a consumer from reading on in one partition.
// Poll returns it again and again until the cause is gone or Seek steps over it.
type PartitionError struct {
	TopicPartition
	// Offset is where the consumer stands, or -1 if it has no position.
	Offset int64
	Err    error
}

func (e *PartitionError) Error() string {
	if e.Offset < 0 {
		return fmt.Sprintf("%v: %v", e.TopicPartition, e.Err)
	}
	return fmt.Sprintf("%v at offset %d: %v", e.TopicPartition, e.Offset, e.Err)
}

func (e *PartitionError) Unwrap() error { return e.Err }

// transientError marks a failure that is not a broker's answer and may pass, such as a lost connection.
type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

func transientf(format string, args ...any) error { return transientError{fmt.Errorf(format, args...)} }

func protocolErrorf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrProtocol, fmt.Sprintf(format, args...))
}

// errorOf returns nil for a successful outcome.
func errorOf(o native.Outcome) error {
	if o.Code == 0 {
		return nil
	}
	return &BrokerError{o.Code, o.Message}
}

// codeOf returns None unless err is a broker's answer.
func codeOf(err error) errcode.Code {
	if refusal, ok := errors.AsType[*BrokerError](err); ok {
		return errcode.Code(refusal.Code)
	}
	return errcode.None
}

// retriable reports whether the same request may succeed later. Kafka says so of
// CORRUPT_MESSAGE, but a damaged log stays so until someone repairs it.
func retriable(err error) bool {
	_, transient := errors.AsType[transientError](err)
	return transient || codeOf(err).Retriable() && codeOf(err) != errcode.CorruptMessage
}

// refused reports whether err is about who the client is, so that only a person can mend it.
func refused(err error) bool {
	return errors.Is(err, ErrTLS) || errors.Is(err, ErrAuthentication) || errors.Is(err, ErrNotAuthorized)
}

// gaveUp is the error of a wait that ctx ended, with the last failure if there was one.
func gaveUp(ctx context.Context, last error) error {
	if last == nil || errors.Is(last, ctx.Err()) {
		return ctx.Err()
	}
	return fmt.Errorf("%w after: %w", ctx.Err(), last)
}
