package probe

import (
	"math/bits"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/metrics/tally"
)

// Request is what a handler keeps of a request until it has queued the answer.
type Request struct {
	Span
	readAt time.Duration
}

// Conn follows the requests of one connection, on its reactor.
//
// A read comes before anybody knows what it brings, so sampling takes two draws.
// The first picks a receipt: the reads up to one that completes a frame. The
// second picks among its requests, each of which starts as a copy of the receipt.
type Conn struct {
	reactor *Reactor
	readAt  time.Duration

	receipt Span // zero unless sampled
	// receiving is set until the handler has consumed some of the receipt's input.
	receiving bool
	// reading is set while a sampled receipt is in the Read stage.
	reading bool
	// shift is the odds against a request of the receipt, of which thinning is the second draw's.
	shift, thinning int
	requests        uint // of the receipt, so far

	answers []answer // sampled and not yet sent, oldest first
}

type answer struct {
	span      Span
	sizeBytes int
	stage     Stage
	// aheadBytes must leave before the answer has. It is unsent until sending starts.
	aheadBytes int
}

const unsent = -1

// Open ties the connection to its reactor.
func (c *Conn) Open(r *Reactor) { c.reactor = r }

// Now returns the time at which the reactor's turn began.
func (c *Conn) Now() time.Time { return c.reactor.now() }

// Reading comes before each read of the socket.
func (c *Conn) Reading(socket int) {
	if !compiledIn || c.receiving {
		return
	}
	if c.receipt != 0 {
		c.receipt.Drop()
	}
	c.receipt, c.receiving, c.readAt = 0, true, c.reactor.turnStart
	if Attached() {
		c.drawReceipt(socket)
	} else {
		c.reactor.warmAt = 0
	}
	c.requests = 0
}

func (c *Conn) drawReceipt(socket int) {
	if c.shift = c.reactor.shift(); c.shift == switchedOff {
		return
	}
	// About one request of a receipt is marked, so that no read is held up by hundreds of traps.
	c.thinning = min(c.shift, bits.Len(c.requests|1)-1)
	if draw(c.shift - c.thinning) {
		c.receipt, c.reading = newSpan(c.reactor.Index), true
		emit(EventReceive, c.receipt, uint64(socket), 0, 0, "")
	}
}

// ReadNothing follows a read that left the connection with no input at all.
func (c *Conn) ReadNothing() { c.receiving = false }

// Delivering comes before the handler is given input.
func (c *Conn) Delivering() {
	if c.receipt.Sampled() && c.reading {
		c.endReading()
	}
}

func (c *Conn) endReading() {
	c.reading = false
	c.receipt.Enter(Queue)
	// Nothing lies between these two, so the profiler sees what a hit costs here and now.
	emit(EventBlank, c.receipt, 0, 0, 0, "")
}

// Delivered says what the handler made of its input.
func (c *Conn) Delivered(consumedAny, wantsMore bool) {
	switch {
	case consumedAny:
		c.receiving = false
	case wantsMore && c.receiving && c.receipt.Sampled():
		c.reading = true
		c.receipt.Enter(Read)
	}
}

// Begin starts a request, whose whole frame has arrived, in the Decode stage.
func (c *Conn) Begin(op Operation, frameBytes int) Request {
	c.requests++
	if compiledIn && c.receipt != 0 {
		return c.begin(op, frameBytes)
	}
	return Request{readAt: c.readAt}
}

func (c *Conn) begin(op Operation, frameBytes int) Request {
	r := Request{readAt: c.readAt}
	if draw(c.thinning) {
		r.Span = newSpan(c.reactor.Index)
		emit(EventBegin, r.Span, uint64(op)|uint64(c.shift)<<16, uint64(c.receipt), uint64(frameBytes), "")
	}
	return r
}

// BeginUnasked starts a message that no request asked for, in the Handle stage.
func (c *Conn) BeginUnasked(op Operation) Request {
	r := Request{readAt: c.reactor.turnStart}
	if !Attached() {
		return r
	}
	if shift := c.reactor.shift(); shift != switchedOff && draw(shift) {
		r.Span = newSpan(c.reactor.Index)
		emit(EventBegin, r.Span, uint64(op)|uint64(shift)<<16, 0, c.reactor.lateness(), "")
	}
	return r
}

// Resume is Enter for the task or timer that ends a wait. The time for which
// that had to wait for the reactor goes to Queue.
func (c *Conn) Resume(s Span, stage Stage) {
	if compiledIn && s != 0 {
		c.resume(s, stage)
	}
}

func (c *Conn) resume(s Span, stage Stage) {
	emit(EventStage, s, uint64(stage), c.reactor.lateness(), 0, "")
}

// Answered ends the handler's part in a request. Its answer of sizeBytes, which
// is 0 if there is none, leaves with the output that is queued in this callback.
func (c *Conn) Answered(r Request, latency *tally.Histogram, sizeBytes int, sendsFile bool) {
	if !compiledIn {
		return
	}
	if r.Span != 0 {
		c.awaitSending(r.Span, sizeBytes, sendsFile)
	}
	latest := &c.reactor.latest
	if latest.latency != latency || latest.readAt != r.readAt {
		c.reactor.startTally(latency, r.readAt)
	}
	latest.count++
}

func (c *Conn) awaitSending(s Span, sizeBytes int, sendsFile bool) {
	if sizeBytes == 0 {
		emit(EventEnd, s, 0, 0, 0, "")
		return
	}
	s.Enter(Queue)
	by := Write
	if sendsFile {
		by = Sendfile
	}
	c.answers = append(c.answers, answer{span: s, sizeBytes: sizeBytes, stage: by, aheadBytes: unsent})
}

// Sending comes before the output, of pendingBytes, is handed to the socket.
func (c *Conn) Sending(pendingBytes int) {
	for i := range c.answers {
		if a := &c.answers[i]; a.aheadBytes == unsent {
			a.aheadBytes = pendingBytes
			a.span.Enter(a.stage)
		}
	}
}

// Sent follows Sending with what the socket took.
func (c *Conn) Sent(sentBytes int) {
	if len(c.answers) > 0 {
		c.endAnswers(sentBytes)
	}
}

func (c *Conn) endAnswers(sentBytes int) {
	ended := 0
	for i := range c.answers {
		a := &c.answers[i]
		if a.aheadBytes -= sentBytes; a.aheadBytes <= 0 {
			emit(EventEnd, a.span, uint64(a.sizeBytes), 0, 0, "")
			ended++
		}
	}
	c.answers = slices.Delete(c.answers, 0, ended)
}

// Close forgets what was never sent.
func (c *Conn) Close() {
	c.receipt.Drop()
	for _, a := range c.answers {
		a.span.Drop()
	}
	c.receipt, c.answers = 0, nil
}
