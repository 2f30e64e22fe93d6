package partition

import (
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

// Start has waker posted whenever the high watermark of p may have moved or p
// goes out of service. Look at p again after Start, to miss nothing.
func (w *Watch) Start(p *Partition, waker Waker) {
	w.Stop()
	list := &p.watchers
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

// signal is a Waker for a goroutine. It needs a capacity of one.
type signal chan struct{}

func (s signal) Post() {
	select {
	case s <- struct{}{}:
	default:
	}
}
