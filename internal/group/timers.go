package group

import (
	"container/heap"
	"slices"
	"time"
)

// timer is a deadline in a machine. The zero value is not set.
type timer struct {
	at       time.Time
	sequence uint64 // orders timers with the same deadline
	position int    // in the queue, counting from 1; 0 when not set
	fire     func()
}

func (t *timer) isSet() bool { return t.position != 0 }

// timerQueue holds the timers that are set, earliest first.
type timerQueue struct {
	heap     timerHeap
	sequence uint64
}

func (q *timerQueue) set(t *timer, at time.Time, fire func()) {
	q.sequence++
	t.at, t.sequence, t.fire = at, q.sequence, fire
	if t.position == 0 {
		heap.Push(&q.heap, t)
	} else {
		heap.Fix(&q.heap, t.position-1)
	}
}

func (q *timerQueue) cancel(t *timer) {
	if t.position != 0 {
		heap.Remove(&q.heap, t.position-1)
	}
}

func (q *timerQueue) earliest() (time.Time, bool) {
	if len(q.heap) == 0 {
		return time.Time{}, false
	}
	return q.heap[0].at, true
}

// fireOne fires the earliest timer if it is due, and reports whether it was.
func (q *timerQueue) fireOne(now time.Time) bool {
	if at, ok := q.earliest(); !ok || at.After(now) {
		return false
	}
	due := q.heap[0]
	q.cancel(due)
	due.fire()
	return true
}

type timerHeap []*timer

func (h *timerHeap) Len() int { return len(*h) }

func (h *timerHeap) Less(i, j int) bool {
	a, b := (*h)[i], (*h)[j]
	if order := a.at.Compare(b.at); order != 0 {
		return order < 0
	}
	return a.sequence < b.sequence
}

func (h *timerHeap) Swap(i, j int) {
	timers := *h
	timers[i], timers[j] = timers[j], timers[i]
	timers[i].position, timers[j].position = i+1, j+1
}

func (h *timerHeap) Push(value any) {
	t, _ := value.(*timer)
	*h = append(*h, t)
	t.position = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	t.position = 0
	*h = slices.Delete(*h, last, last+1)
	if worthShrinking(len(*h), cap(*h)) {
		*h = append(timerHeap(nil), *h...)
	}
	return t
}
