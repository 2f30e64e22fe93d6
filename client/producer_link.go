package client

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// writeBytes is about the most that goes into one write.
	writeBytes = 256 << 10
	// A sender writes its own batch if that is small and at most directInFlight
	// others await answers. Beyond that, sharing a write saves more than a hand-off costs.
	directBytes    = 16 << 10
	directInFlight = 1
)

// link is a producer's connection to one broker. It lasts until its first
// failure. All but the writer's fields are guarded by the producer's mu.
type link struct {
	*producer
	broker int32
	conn   *conn // nil while it is being dialled
	cancel context.CancelFunc
	err    error
	wake   sync.Cond // for run

	queues   map[*queue]struct{}      // that use the link now
	handles  map[*queue]native.Handle // of all that ever did
	due      []*queue
	lastID   uint32
	inFlight map[uint32]*pendingBatch
	pong     chan struct{}

	// The link was last known to be alive at heardAt, when it had got as far as heardProgress.
	heardAt       time.Time
	heardProgress int64

	// The goroutine that sets writing owns the fields below, and the batches in outgoing.
	writing   bool
	outgoing  []outgoing
	frames    []byte
	encodedID atomic.Uint32 // an answer to a later request is a lie
}

type outgoing struct {
	batch   *pendingBatch
	id      uint32
	handle  native.Handle
	options batch.Options
	refusal error // why it was not sent after all
}

// linkTo returns nil once the producer has stopped.
func (p *producer) linkTo(broker int32) *link {
	if l := p.links[broker]; l != nil || p.life.Err() != nil {
		return l
	}
	ctx, cancel := context.WithCancel(p.life)
	l := &link{
		producer: p, broker: broker, cancel: cancel, pong: make(chan struct{}, 1),
		queues: map[*queue]struct{}{}, handles: map[*queue]native.Handle{}, inFlight: map[uint32]*pendingBatch{},
	}
	l.wake.L = &p.mu
	p.links[broker] = l
	p.running.Go(func() { l.run(ctx) })
	return l
}

// run connects, writes what senders leave to it, and clears up after a failure.
func (l *link) run(ctx context.Context) {
	conn, err := l.client.connect(ctx, l.broker, 0)
	var reading sync.WaitGroup
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		for q := range l.queues {
			l.abandonIfRefused(q, err)
		}
		l.fail(err)
	} else {
		l.conn, l.heardAt = conn, time.Now()
		reading.Go(l.read)
	}
	for l.err == nil || l.writing {
		if l.writing || len(l.due) == 0 {
			l.wake.Wait()
		} else {
			l.write(true)
		}
		l.report()
	}
	if conn != nil {
		l.mu.Unlock()
		conn.close()
		reading.Wait()
		l.mu.Lock()
	}
	l.dismantle()
	l.report()
}

func (l *link) fail(err error) {
	if l.err != nil {
		return
	}
	l.err = transientError{err} // whatever ended the link, it is no verdict on the batches
	l.cancel()
	if l.conn != nil {
		_ = l.conn.socket.SetDeadline(longAgo)
	}
	l.wake.Signal()
}

func (l *link) dismantle() {
	delete(l.links, l.broker)
	close(l.pong)
	for _, b := range l.inFlight {
		b.answered, b.err = true, l.err
	}
	waiting := 0
	for q := range l.queues {
		if b := q.batches.first; b != nil {
			waiting++
			if b == q.unsent {
				l.rest(q, l.err)
			}
		}
		q.inFlight, q.halted = 0, true
		l.settle(q)
	}
	if waiting > 0 && l.life.Err() == nil {
		l.client.log.Warn("producer lost a broker", "broker", l.broker, "partitions", waiting, "error", l.err)
	}
}

// sendSoon is called by a sender that has made b due.
func (l *link) sendSoon(b *pendingBatch) {
	// Without acknowledgements a link always looks idle, and would never share a write.
	if !l.writing && l.conn != nil && l.err == nil && l.Acks != AcksNone &&
		len(l.inFlight) <= directInFlight && len(l.due) == 1 && b.next == nil && b.Size() <= directBytes {
		l.write(false)
		if len(l.due) == 0 && l.err == nil && l.finished.first == nil {
			return
		}
	}
	l.wake.Signal()
}

// write sends batches that are due. It lets go of mu meanwhile.
func (l *link) write(mayBlock bool) {
	l.writing = true
	l.collect()
	l.mu.Unlock()
	l.encode()
	l.conn.send(l.frames)
	if mayBlock {
		l.conn.drain()
	}
	l.mu.Lock()
	for _, o := range l.outgoing {
		if o.refusal != nil || l.Acks == AcksNone {
			l.resolve(o.id, -1, o.refusal)
		}
	}
	clear(l.outgoing)
	l.writing, l.outgoing, l.frames = false, l.outgoing[:0], reuse(l.frames)
}

// collect takes a batch from each due queue in turn, until a write is full.
func (l *link) collect() {
	visited := 0
	for size := 0; visited < len(l.due) && size < writeBytes; visited++ {
		q := l.due[visited]
		if q.link != l {
			continue
		}
		if q.listed = false; !l.isDue(q) {
			continue
		}
		handle, err := l.open(q)
		b := q.take()
		l.lastID++
		l.inFlight[l.lastID] = b
		l.outgoing = append(l.outgoing, outgoing{b, l.lastID, handle, batch.Options{
			Compression: l.Compression, Idempotent: l.Acks != AcksNone,
			ProducerID: q.identity.ID, ProducerEpoch: q.identity.Epoch, BaseSequence: b.sequence,
		}, err})
		size += b.Size()
		l.enlist(q)
	}
	l.due = l.due[:copy(l.due, l.due[visited:])]
}

// open returns q's handle, and opens it unless that has been done since q last failed.
func (l *link) open(q *queue) (handle native.Handle, err error) {
	handle, known := l.handles[q]
	if !known {
		if len(l.handles) >= int(l.conn.welcome.MaxHandles) {
			return 0, fmt.Errorf("a producer can write to at most %d partitions of one broker", len(l.handles))
		}
		handle = native.Handle(len(l.handles))
		l.handles[q] = handle
	}
	if !q.opened {
		// Its answer is of no use: if it fails, so do the batches behind it.
		l.frames, err = native.AppendFrame(l.frames, native.OpOpen, 0, &native.Open{
			Handle: handle, Topic: q.Topic, TopicID: q.route.topicID, Partition: q.Partition, LeaderEpoch: q.route.epoch,
		})
		q.opened = err == nil
	}
	return handle, err
}

func (l *link) encode() {
	// Acks and native.AckMode are numbered alike.
	request := native.Produce{Acks: native.AckMode(l.Acks), TimeoutMillis: millis(l.client.config.RequestTimeout)}
	limit := int(l.conn.welcome.MaxProduceBytes) - (native.ProducePrefixBytes - native.HeaderBytes)
	for i := range l.outgoing {
		o := &l.outgoing[i]
		request.Handle, request.Batch = o.handle, o.batch.Finish(o.options)
		switch {
		case o.refusal != nil:
		case len(request.Batch) > limit:
			o.refusal = &BrokerError{int16(errcode.MessageTooLarge), fmt.Sprintf("%d bytes are over the broker's limit of %d for a request", len(request.Batch), limit)}
		case l.Acks == AcksNone:
			l.frames = request.AppendFrame(l.frames, uint32(o.handle)) // all that a failure can still be traced to
		default:
			l.frames = request.AppendFrame(l.frames, o.id)
		}
	}
	if n := len(l.outgoing); n > 0 {
		l.encodedID.Store(l.outgoing[n-1].id)
	}
}

func (l *link) read() {
	for err := error(nil); err == nil; {
		err = l.conn.fill()
		l.mu.Lock()
		for f, ok := l.conn.next(); ok && err == nil; f, ok = l.conn.next() {
			err = l.receive(f)
		}
		if err != nil {
			l.fail(err)
		}
		l.report()
		l.mu.Unlock()
	}
}

var errUnasked = protocolErrorf("the broker answered a batch that is not in flight")

func (l *link) receive(f frame) error {
	switch {
	case f.Opcode == native.OpGoodbye:
		return l.conn.goodbye(f)
	case f.Opcode == native.OpPing:
		signal(l.pong)
	case f.Opcode != native.OpProduce:
	case f.Failed():
		return l.refused(f)
	default:
		acks, err := native.DecodeAcks(f.Header, f.payload)
		if err != nil {
			return errors.Join(ErrProtocol, err)
		}
		for i := range acks.Len() {
			if ack := acks.At(i); l.Acks == AcksNone || !l.resolve(ack.ID, ack.BaseOffset, nil) {
				return errUnasked
			}
		}
	}
	return nil
}

func (l *link) refused(f frame) error {
	hint, err := f.failure()
	if errors.Is(err, ErrProtocol) {
		return err
	}
	if l.Acks != AcksNone {
		if b := l.inFlight[f.ID]; b != nil {
			b.queue.route.follow(hint)
		}
		if !l.resolve(f.ID, -1, err) {
			return errUnasked
		}
		return nil
	}
	for q := range l.queues {
		if handle, known := l.handles[q]; known && uint32(handle) == f.ID {
			l.client.log.Warn("unacknowledged messages were refused", "partition", q.TopicPartition, "error", err)
			if refused(err) && l.unclaimed == nil {
				l.unclaimed = fmt.Errorf("send to %v: %w", q.TopicPartition, err)
			}
			q.route.follow(hint)
			q.halted = true
			signal(l.refresh)
			l.settle(q)
			break
		}
	}
	return nil
}

// resolve reports whether id was in flight.
func (l *link) resolve(id uint32, baseOffset int64, err error) bool {
	b := l.inFlight[id]
	if b == nil || int32(id-l.encodedID.Load()) > 0 {
		return false
	}
	delete(l.inFlight, id)
	l.answer(b, baseOffset, err)
	return true
}

// checkAlive fails a link that has been owed answers, and has read nothing, for the request
// timeout. Meanwhile it looks whether the silent broker has been replaced as leader.
func (l *link) checkAlive(now time.Time) {
	if l.conn == nil {
		return
	}
	// Without acknowledgements nothing is read, but the ids move on while writes succeed.
	progress := l.conn.bytesRead.Load()
	if l.Acks == AcksNone {
		progress = int64(l.lastID)
	}
	if len(l.inFlight) == 0 || progress != l.heardProgress || l.conn.excusedUntil(now).After(now) {
		l.heardAt, l.heardProgress = now, progress
	} else if timeout := l.client.config.RequestTimeout; now.Sub(l.heardAt) > timeout {
		l.fail(fmt.Errorf("%s has not answered for %v", l.conn.address, timeout))
	} else {
		signal(l.refresh)
		for q := range l.queues {
			if q.inFlight > 0 && q.route.leader != l.broker && q.route.leader != noBroker {
				l.fail(fmt.Errorf("%s is silent, and broker %d now leads %v", l.conn.address, q.route.leader, q.TopicPartition))
			}
		}
	}
}
