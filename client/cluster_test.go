package client_test

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/client"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestLeadersAndTheCoordinatorMoveUnderLoad(t *testing.T) {
	f, s := startStaged(t, client.Config{})
	f.underLoad(7, func(int) { s.moveLeaders() })
	if groups, err := f.ListGroups(f.ctx); err != nil || len(groups) != 1 {
		t.Errorf("the groups are %v, %v", groups, err)
	}
}

// loseAcks drops acknowledgements from now on, and returns once count of them are lost. One frame may carry any number.
func (s *stage) loseAcks(t *testing.T, count int32, after func()) {
	var lost atomic.Int32
	s.setTamper(func(header *native.Header, payload *[]byte) bool {
		if header.Opcode != native.OpProduce {
			return true
		}
		if acks, err := native.DecodeAcks(*header, *payload); err == nil {
			lost.Add(int32(acks.Len()))
		}
		return false
	})
	after()
	brokertest.Eventually(t, "acknowledgements are lost", func() bool { return lost.Load() >= count })
	s.setTamper(nil)
}

func TestLostAcknowledgementsCauseNoDuplicates(t *testing.T) {
	f, s := startStaged(t, client.Config{})
	f.underLoad(3, func(int) {
		s.loseAcks(t, 50, func() {})
		s.cutConnections()
	})
}

func TestSilentBrokersAreGivenUp(t *testing.T) {
	f, s := startStaged(t, client.Config{RequestTimeout: time.Second})
	tp := partition(f.topic(1), 0)
	p, c := f.producer(client.ProducerConfig{}), f.reader(tp.Topic)
	s.loseAcks(t, 1, func() { f.must(p.Send(f.ctx, message{Topic: tp.Topic, Value: "0"}, nil)) })
	f.must(p.Close(f.ctx))
	f.expect(c, 0, 1)

	deaf := true // until the feed is dialled again
	s.setTamper(func(header *native.Header, _ *[]byte) bool {
		deaf = deaf && header.Opcode != native.OpSubscribe
		return !deaf || header.Opcode != native.OpPush && header.Opcode != native.OpPing
	})
	f.fill(tp, 1, 2)
	f.expect(c, 1, 2)
}

func TestADamagedBatchIsReportedAndReadAgain(t *testing.T) {
	f, s := startStaged(t, client.Config{})
	tp := partition(f.topic(1), 0)
	f.fill(tp, 0, 1)
	s.setTamper(func(header *native.Header, payload *[]byte) bool {
		if header.Opcode == native.OpPush {
			(*payload)[len(*payload)-2] ^= 1
		}
		return true
	})
	c := f.reader(tp.Topic)
	_, err := c.Poll(f.ctx)
	f.wantError(err, client.ErrCorrupt)
	s.setTamper(nil)
	records, err := c.Poll(f.ctx)
	for errors.Is(err, client.ErrCorrupt) {
		records, err = c.Poll(f.ctx)
	}
	if f.must(err); records[0].Value != "0" {
		t.Errorf("read %v", records)
	}
}

func TestAPositionIsCheckedAgainstTheNewLeader(t *testing.T) {
	f, s := startStaged(t, client.Config{})
	tp := partition(f.topic(1), 0)
	f.fill(tp, 0, 10)
	c := f.reader(tp.Topic)
	f.expect(c, 0, 10)

	truncated := true
	s.setTamper(func(header *native.Header, payload *[]byte) bool {
		switch {
		case header.Opcode == native.OpSubscribe && truncated:
			header.Flags, *payload = native.FlagFailure, payloadOf(&native.Failure{Code: int16(errcode.PositionOutOfRange), Leader: -1})
		case header.Opcode == native.OpEpochEnd:
			// The real answer shows that the client asked about the epoch that it had read.
			*payload = rewrite(*payload, &native.EpochEnd{}, func(m *native.EpochEnd) { m.EndOffset -= 4 })
			truncated = false
		}
		return true
	})
	s.moveLeaders()
	f.expect(c, 6, 10)
}
