package partition

import (
	"context"
	"sync"
	"sync/atomic"
)

// Waker is told that a partition may have changed. Post must not block.
type Waker interface{ Post() }

// Watch links a Waker to a partition. Its owner embeds it, so waiting
// allocates nothing, and must not move it between Start and Stop.
type Watch struct {
	list       *watchers
	waker      Waker
	prev, next *Watch
}

// Start has waker posted whenever more of p may be durable or committed, its
// placement changes or it goes out of service. Look at p again after Start, to miss nothing.
func (w *Watch) Start(p *Partition, waker Waker) { w.join(&p.watchers, waker) }

// StartTail is Start that also follows the start and the end of the log.
func (w *Watch) StartTail(p *Partition, waker Waker) { w.join(&p.tailWatchers, waker) }

func (w *Watch) join(list *watchers, waker Waker) {
	w.Stop()
	list.mu.Lock()
	defer list.mu.Unlock()
	*w = Watch{list: list, waker: waker, next: list.first.Load()}
	if w.next != nil {
		w.next.prev = w
	}
	list.first.Store(w)
}

// Stop ends the watch, if it was started.
func (w *Watch) Stop() {
	list := w.list
	if list == nil {
		return
	}
	list.mu.Lock()
	defer list.mu.Unlock()
	if w.prev == nil {
		list.first.Store(w.next)
	} else {
		w.prev.next = w.next
	}
	if w.next != nil {
		w.next.prev = w.prev
	}
	*w = Watch{}
}

type watchers struct {
	mu    sync.Mutex
	first atomic.Pointer[Watch] // atomic so that an unwatched append takes no lock
}

func (list *watchers) wake() {
	if list.first.Load() == nil {
		return
	}
	list.mu.Lock()
	defer list.mu.Unlock()
	for w := list.first.Load(); w != nil; w = w.next {
		w.waker.Post()
	}
}

func (p *Partition) wakeAll() {
	p.watchers.wake()
	p.tailWatchers.wake()
}

// wakeSince follows an append, and lets readers sleep if it has committed nothing.
func (p *Partition) wakeSince(highWatermark int64) {
	if p.HighWatermark() != highWatermark {
		p.watchers.wake()
	}
	p.tailWatchers.wake()
}

// await blocks until check is done or fails.
func (p *Partition) await(ctx context.Context, check func() (done bool, err error)) error {
	if done, err := check(); done || err != nil {
		return err
	}
	changed := make(signal, 1)
	var watch Watch
	watch.Start(p, changed)
	defer watch.Stop()
	for {
		if done, err := check(); done || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// signal is a Waker for a goroutine. It needs a capacity of one.
type signal chan struct{}

func (s signal) Post() {
	select {
	case s <- struct{}{}:
	default:
	}
}
