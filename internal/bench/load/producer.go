package load

import (
	"fmt"
	"time"
)

// producer is a writer's script in one run.
type producer struct {
	*loop
	writer *writer
	wire   produceWire
	// oldest is the first request without an answer. The window has a slot for it and each later one.
	oldest int64
	window []pending
	acked  []ack
	ended  bool
}

type pending struct {
	since    time.Duration
	answered bool
}

func (p *producer) slot(request int64) *pending { return &p.window[request%int64(len(p.window))] }

// allowed returns how many requests may be sent, whatever the window.
func (p *producer) allowed() int64 {
	if p.schedule == nil {
		if p.limitReached() {
			return 0
		}
		return int64(len(p.window))
	}
	// One that is due is sent however late: to drop the late ones would flatter the server.
	if p.gaveUp {
		return 0
	}
	return p.schedule.among(p.released, p.writer) - (p.writer.sent - p.writer.sentBefore)
}

func (p *producer) output() []byte {
	w := p.writer
	count := min(int64(len(p.window))-(w.sent-p.oldest), p.allowed())
	if count <= 0 {
		return nil
	}
	if p.traffic.SendSingly {
		count = 1
	}
	frames := p.wire.frames(w.sent, int(count))
	since := time.Since(p.start)
	for range count {
		if p.schedule != nil {
			since = p.schedule.dueTime(w, w.sent)
		}
		*p.slot(w.sent) = pending{since: since}
		w.sent++
	}
	if p.traffic.Acks == AcksNone {
		p.oldest = w.sent
		p.count(count, time.Since(p.start))
	}
	return frames
}

func (p *producer) input(frame []byte, now time.Duration) (err error) {
	if p.acked, err = p.wire.acks(p.acked[:0], frame); err != nil {
		return err
	}
	for _, a := range p.acked {
		request := p.oldest + int64(a.id-uint32(p.oldest))
		if request >= p.writer.sent || p.slot(request).answered {
			return errUnasked
		}
		if err := p.checkOffset(request, a.baseOffset); err != nil {
			return err
		}
		p.slot(request).answered = true
		record(p.result.Latency, now-p.slot(request).since)
		for p.oldest < p.writer.sent && p.slot(p.oldest).answered {
			p.oldest++
		}
	}
	p.count(int64(len(p.acked)), now)
	return nil
}

// checkOffset knows the exact offset unless other connections write to the partition too.
func (p *producer) checkOffset(request, baseOffset int64) error {
	_, index := p.writer.partitionOf(request)
	to := &p.partitions[index]
	want := to.firstOffset + request/int64(len(p.writer.partitions))*int64(p.traffic.RecordsPerBatch)
	if baseOffset == want || baseOffset > want && len(to.shares) > 1 || p.at.Canned {
		return nil
	}
	return fmt.Errorf("a batch was acknowledged at offset %d, not %d, of partition %d", baseOffset, want, index)
}

func (p *producer) finished() bool {
	if !p.ended && p.oldest == p.writer.sent && p.allowed() == 0 && (p.schedule == nil || p.gaveUp || p.released == p.schedule.requests) {
		p.ended = true
		p.writing.Add(-1)
	}
	return p.ended
}
