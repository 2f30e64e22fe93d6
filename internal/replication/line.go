package replication

import (
	"time"

	"github.com/penstock-broker/penstock/netloop"
)

// place is a partition's mark of being in a line. It is in at most one at a time.
type place struct{ inLine bool }

func (p *place) mark() *place { return p }

// line is partitions that wait their turn, first come first served.
type line[T interface{ mark() *place }] struct {
	waiting []T // from next on
	next    int
}

func (l *line[T]) size() int { return len(l.waiting) - l.next }

// join does nothing for one that is in a line already.
func (l *line[T]) join(item T) {
	if p := item.mark(); !p.inLine {
		p.inLine = true
		l.waiting = append(l.waiting, item)
	}
}

func (l *line[T]) take() T {
	item := l.waiting[l.next]
	item.mark().inLine = false
	if l.next++; l.next > len(l.waiting)/2 {
		n := copy(l.waiting, l.waiting[l.next:])
		clear(l.waiting[n:])
		l.waiting, l.next = l.waiting[:n], 0
	}
	return item
}

// drain serves those that wait now, and not those that join meanwhile.
func (l *line[T]) drain(serve func(T)) {
	for range l.size() {
		serve(l.take())
	}
}

// timedLine is a line that is served after a delay.
type timedLine[T interface{ mark() *place }] struct {
	line[T]
	timer *netloop.Timer
	due   bool
}

func (l *timedLine[T]) start(conn *netloop.Conn, serve func(T)) {
	l.timer = conn.NewTimer(func() {
		l.due = false
		l.drain(serve)
	})
}

// wait joins the line, and reports whether that has set the timer.
func (l *timedLine[T]) wait(item T, delay time.Duration) (first bool) {
	l.join(item)
	if first = !l.due; first {
		l.due = true
		l.timer.Reset(delay)
	}
	return first
}
