// Package simulator runs the real controller and replica rules on a modelled
// cluster, under faults, and checks what replication promises. One seed decides
// everything, so a failure replays exactly.
//
// The Controller, the Image and package replica are the product's. The network,
// the disks, the metadata log and the code that joins those up are models.
package simulator

import (
	"container/heap"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/penstock-broker/penstock/internal/config"
)

// The simulated cluster's timing, shortened so that more happens in a run.
const (
	faultyTime  = 40 * time.Second
	healingTime = 60 * time.Second // at most

	sessionTimeout    = 1500 * time.Millisecond
	heartbeatInterval = 300 * time.Millisecond
	tickInterval      = 200 * time.Millisecond
	maxLag            = 1200 * time.Millisecond
	fetchWait         = 300 * time.Millisecond
	fetchTimeout      = 600 * time.Millisecond
)

// Tally counts the notable things that happened, by name.
type Tally map[string]int

// Run simulates one cluster. The error is the first promise that it broke. A trace, unless nil, gets its story.
func Run(seed uint64, trace io.Writer) (Tally, error) {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), trace: trace, tally: make(Tally)}
	w.scenario = newScenario(w.rng)
	w.note("scenario %+v", w.scenario)
	var err error
	if w.settings, err = w.brokerSettings(); err != nil {
		return nil, err
	}
	w.begin()
	for w.failure == nil && !w.healed {
		e := heap.Pop(&w.events).(*event) //nolint:errcheck // the queue holds nothing else
		w.now = e.at
		w.dispatch(e)
	}
	if w.failure != nil {
		w.note("FAILED: %v", w.failure)
		return w.tally, fmt.Errorf("at %v, with %v: %w", w.now.Round(time.Millisecond), w.promise, w.failure)
	}
	return w.tally, nil
}

// world is one run. Nothing in it may depend on the order of a map or on the real time.
type world struct {
	scenario
	rng      *rand.Rand
	settings *config.Broker

	now       time.Duration
	events    eventQueue
	scheduled uint64

	nodes     []*node // by broker id
	network   network
	metadata  metadataLog
	histories []*history // by partition
	written   int        // records so far, which also numbers them

	calm    bool // the faults have stopped
	healed  bool
	failure error
	trace   io.Writer
	tally   Tally
}

func (w *world) begin() {
	w.network = newNetwork(w.brokers)
	for id := range int32(w.brokers) {
		w.nodes = append(w.nodes, &node{id: id, disk: newDisk(w.partitions, 0)})
	}
	for range w.partitions {
		w.histories = append(w.histories, newHistory(w.brokers))
	}
	for _, n := range w.nodes {
		w.start(n)
	}
	w.beginMetadata()
	w.createTopic(func() {
		w.produce()
		w.injectFaults()
		w.after(faultyTime, w.stopFaults)
	})
	w.after(faultyTime+healingTime, func() { w.fail("the cluster did not heal: %s", w.unhealed()) })
}

func (w *world) fail(format string, args ...any) {
	if w.failure == nil {
		w.failure = fmt.Errorf(format, args...)
	}
}

func (w *world) note(format string, args ...any) {
	if w.trace != nil {
		_, _ = fmt.Fprintf(w.trace, "%8.3f %s\n", w.now.Seconds(), fmt.Sprintf(format, args...))
	}
}

// clock returns the simulated time in the form that the controller takes.
func (w *world) clock() time.Time { return time.Unix(0, 0).Add(w.now) }

func (w *world) chance(probability float64) bool { return w.rng.Float64() < probability }

// upTo returns a time below limit. Short times are the likelier, since races need them.
func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.rng.Float64() * w.rng.Float64() * float64(limit))
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

// event is something that will happen, in a process or, if that is nil, outside them all.
type event struct {
	at      time.Duration
	order   uint64
	process *process
	run     func()
}

func (w *world) after(delay time.Duration, run func()) { w.schedule(nil, delay, run) }

func (w *world) schedule(p *process, delay time.Duration, run func()) {
	w.scheduled++
	heap.Push(&w.events, &event{at: w.now + delay, order: w.scheduled, process: p, run: run})
}

func (w *world) dispatch(e *event) {
	switch p := e.process; {
	case p != nil && p.ended:
	case p != nil && p.pausedUntil > w.now:
		w.schedule(p, p.pausedUntil-w.now, e.run)
	default:
		e.run()
	}
}

type eventQueue []*event

func (q *eventQueue) Len() int      { return len(*q) }
func (q *eventQueue) Swap(i, j int) { (*q)[i], (*q)[j] = (*q)[j], (*q)[i] }
func (q *eventQueue) Push(e any)    { *q = append(*q, e.(*event)) } //nolint:errcheck // nothing else is pushed

func (q *eventQueue) Less(i, j int) bool {
	a, b := (*q)[i], (*q)[j]
	return a.at < b.at || a.at == b.at && a.order < b.order
}

func (q *eventQueue) Pop() any {
	last := (*q)[len(*q)-1]
	*q = (*q)[:len(*q)-1]
	return last
}
