package netloop

import (
	"errors"
	"fmt"
	"time"

	"github.com/penstock-broker/penstock/internal/uring"
)

const (
	ringSubmissions = 256
	ringCompletions = 1024
	// The receive buffers of a reactor come to 512 KiB. No connection keeps one.
	ringBuffers     = 64
	ringBufferBytes = 8 << 10
	// A turn ends after turnEvents, or once it has taken in a scratch buffer's
	// worth, so that its first answers do not wait long for its last.
	turnEvents = 64

	lingerTime = lingerMillis * time.Millisecond
)

// ringPoller runs a loop on io_uring. A turn handles a batch of completions,
// and the one call that sends their answers also brings the next batch.
type ringPoller struct {
	loop    *loop
	ring    *uring.Ring
	buffers *uring.Buffers
	// supplying is false while the budget could not pay for what the buffers might bring.
	supplying bool

	// watches holds a descriptor until it is closed, which waits for its operation to end.
	watches map[int]*watch
	events  []event // events[handled:] wait for a turn
	handled int
	sends   sendBatch

	lastTurn  time.Duration
	lingering bool
}

// event is a completion that has left the ring, or a run of one socket's receives.
type event struct {
	uring.Completion
	input uring.Filled
}

// openRingPoller must be called on the thread that will run the loop.
func openRingPoller(l *loop) (*ringPoller, error) {
	ring, err := uring.Open(ringSubmissions, ringCompletions)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoRing, err)
	}
	buffers, err := ring.ProvideBuffers(ringBuffers, ringBufferBytes)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoRing, errors.Join(err, ring.Close()))
	}
	return &ringPoller{loop: l, ring: ring, buffers: buffers, supplying: true, watches: map[int]*watch{}}, nil
}

func (p *ringPoller) run() error {
	runningPollers.Add(1)
	defer runningPollers.Add(-1)
	for !p.loop.stopping && p.ring.Err() == nil {
		if p.handled < len(p.events) {
			p.turn()
		} else {
			p.wait()
		}
	}
	p.endOperations()
	return p.ring.Err()
}

func (p *ringPoller) close() error { return p.ring.Close() }

func (p *ringPoller) turn() {
	p.loop.beginTurn()
	readBytes := 0
	for left := turnEvents; left > 0 && readBytes < scratchBytes && p.handled < len(p.events); left-- {
		readBytes += p.handleNext()
	}
	p.lastTurn = p.loop.endTurn()
}

// wait spins, lingers or sleeps. Lingering is as in gnetPoller.
func (p *ringPoller) wait() {
	p.supply()
	window := p.loop.engine.options.BusyPoll
	switch {
	case window > 0 && monotonicNow()-p.lastTurn < window:
		p.ring.Run()
	case p.lingering:
		p.ring.Linger(lingerTime)
	default:
		p.ring.Sleep()
	}
	p.reap()
	if woken := p.handled < len(p.events); woken != p.lingering {
		p.lingering = (woken || monotonicNow()-p.lastTurn < lingerTime) && mayLinger()
	}
}

// supply comes before the kernel is let receive. Whatever it receives must be
// kept, so it gets no more buffers while the budget is short. Receives then end
// with ENOBUFS, and their sockets are read directly, as far as can be paid for.
func (p *ringPoller) supply() {
	if p.supplying = p.loop.engine.budget.hasRoom(); p.supplying {
		p.buffers.Supply()
	}
}

// reap empties the ring. It runs no handler.
func (p *ringPoller) reap() {
	if p.handled > 0 {
		p.events, p.handled = p.events[:copy(p.events, p.events[p.handled:])], 0
	}
	for {
		completion, ok := p.ring.Next()
		if !ok {
			return
		}
		switch op, subject := parseTag(completion.Tag); op {
		case opSend:
			p.sends.complete(subject, completion)
		case opAccept:
			p.accepted(p.watches[subject], completion)
		default:
			p.addEvent(event{completion, p.buffers.Take(completion)})
		}
	}
}

func (p *ringPoller) addEvent(e event) {
	if n := len(p.events); n > 0 {
		if latest := &p.events[n-1]; latest.Tag == e.Tag && p.buffers.Join(&latest.input, e.input) {
			latest.Completion = e.Completion
			return
		}
	}
	p.events = append(p.events, e)
}

// endOperations leaves the kernel with no file and no buffer in use.
func (p *ringPoller) endOperations() {
	for _, w := range p.watches {
		w.interest = interestNone
		p.steer(w)
	}
	for _, w := range p.watches {
		for w.op != opNone && p.ring.Err() == nil {
			if p.handled < len(p.events) {
				p.handleNext()
			} else {
				p.ring.Sleep()
				p.reap()
			}
		}
	}
}
