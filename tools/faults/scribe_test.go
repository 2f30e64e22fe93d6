package faults

import (
	"bytes"
	"errors"
	"maps"
	"net"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// scribe writes one partition without a client's retries, so that it sees each refusal.
type scribe struct {
	t            *testing.T
	broker       *harness.Process
	topic        string
	serial       byte
	acknowledged map[int64][]byte // by offset
}

func newScribe(t *testing.T, broker *harness.Process, topic string, overrides map[string]string) *scribe {
	t.Helper()
	fixture.CreateTopic(t, broker, topic, 1, overrides)
	return &scribe{t: t, broker: broker, topic: topic, acknowledged: map[int64][]byte{}}
}

// try sends one record, as a batch of its own.
func (s *scribe) try(valueBytes int) error {
	s.serial++
	value := bytes.Repeat([]byte{s.serial | 0x80}, valueBytes)
	var builder batch.Builder
	builder.Add(&batch.Record{Timestamp: -1, Value: value})
	conn, err := net.Dial("tcp", s.broker.KafkaAddr)
	if err != nil {
		return err
	}
	defer conn.Close()
	response, err := harness.Exchange(conn, &kmsg.ProduceRequest{Version: 8, Acks: -1, TimeoutMillis: 120_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: s.topic, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: builder.Finish(batch.Options{})}},
	}}})
	if err != nil {
		return err
	}
	answer := response.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
	if answer.ErrorCode == 0 {
		s.acknowledged[answer.BaseOffset] = value
	}
	return kerr.ErrorForCode(answer.ErrorCode)
}

func (s *scribe) write(count, valueBytes int) {
	s.t.Helper()
	for range count {
		fixture.Must(s.t, "write to "+s.topic, s.try(valueBytes))
	}
}

func (s *scribe) wantRefused(valueBytes int, want error) {
	s.t.Helper()
	if err := s.try(valueBytes); !errors.Is(err, want) {
		s.t.Fatalf("write to %s: got %v, want %v", s.topic, err, want)
	}
}

// read returns the offsets that are served before an error, and wants no acknowledged record among them changed.
func (s *scribe) read() (offsets []int64, err error) {
	s.t.Helper()
	stored, err := fixture.Fetch(fixture.Context(s.t), s.broker, s.topic, 0)
	for _, r := range stored.Records {
		if want, acknowledged := s.acknowledged[r.Offset]; acknowledged {
			if offsets = append(offsets, r.Offset); !bytes.Equal(r.Value, want) {
				s.t.Fatalf("offset %d of %s was served changed", r.Offset, s.topic)
			}
		}
	}
	return offsets, err
}

// check wants every acknowledged record.
func (s *scribe) check() {
	s.t.Helper()
	got, err := s.read()
	if want := slices.Sorted(maps.Keys(s.acknowledged)); err != nil || !slices.Equal(got, want) {
		s.t.Fatalf("%s: got offsets %v and the error %v, want %v", s.topic, got, err, want)
	}
}
