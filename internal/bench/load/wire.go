package load

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Every request here uses a flexible version, so every answer starts the same way:
//
//	length int32 | correlation id int32 | no tagged fields (0) | body
const (
	lengthBytes       = 4
	answerHeaderBytes = 9

	// maxAnswerBytes is far above any answer asked for, and stops a wrong length from exhausting memory.
	maxAnswerBytes = 64 << 20

	// The newest versions that name topics rather than their ids.
	produceVersion = 12
	fetchVersion   = 12

	timeoutMillis = 30_000
)

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID("bench"))

func requestFrame(req kmsg.Request, correlationID int32) []byte {
	return formatter.AppendRequest(nil, req, correlationID)
}

// answerFrame encodes an answer with correlation id 0.
func answerFrame(resp kmsg.Response) []byte {
	frame := resp.AppendTo(make([]byte, answerHeaderBytes))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes))
	return frame
}

// answerSize reads the size of a whole frame from its first lengthBytes.
func answerSize(start []byte) (int, error) {
	size := lengthBytes + int(binary.BigEndian.Uint32(start))
	if size < answerHeaderBytes || size > maxAnswerBytes {
		return 0, fmt.Errorf("an answer claims to be %d bytes long: is this a Kafka port?", size)
	}
	return size, nil
}

func decodeAnswer(frame []byte, correlationID int32, into kmsg.Response) error {
	if got := int32(binary.BigEndian.Uint32(frame[lengthBytes:])); got != correlationID {
		return fmt.Errorf("the answer to request %d has correlation id %d", correlationID, got)
	}
	if err := into.ReadFrom(frame[answerHeaderBytes:]); err != nil {
		return fmt.Errorf("decode the answer to %s: %w", kmsg.NameForKey(into.Key()), err)
	}
	return nil
}

var errWrongPartitions = errors.New("the answer does not name exactly the partitions asked for")

func refusal(code int16, message *string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != nil {
		return fmt.Errorf("%w (%s)", err, *message)
	}
	return err
}
