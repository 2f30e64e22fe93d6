package main

import (
	"context"
	"time"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

// An entrant is a column of the results.
type entrant struct {
	name string
	// prepare does what may use every core, such as compiling. It starts no server.
	prepare func(ctx context.Context, v *venue) (contender, error)
}

// brokerEntrant runs that many brokers of one kind.
func brokerEntrant(name string, count int, prepare func(ctx context.Context, v *venue, count int) (*broker, error)) entrant {
	return entrant{name: name, prepare: func(ctx context.Context, v *venue) (contender, error) { return prepare(ctx, v, count) }}
}

// under returns an entrant that is prepared with changed options.
func (e entrant) under(change func(*options)) entrant {
	return entrant{name: e.name, prepare: func(ctx context.Context, v *venue) (contender, error) {
		own := *v
		own.options = new(*v.options)
		change(own.options)
		return e.prepare(ctx, &own)
	}}
}

// A venue is where contenders run.
type venue struct {
	*options
	dataDir  string   // temporary, shared by all contenders
	keyStore string   // if set, brokers get a listener with TLS
	pin      []string // goes before a server's command line

	serverCPU, loadCPU int
}

// A contender is a server under measurement. It uses no CPU except from the making of a stage to its clearing.
type contender interface {
	// stageProduce offers a new topic. A broker always stores what it gets; the bare server only if asked.
	stageProduce(ctx context.Context, w *load.Workload, store bool) (*stage, error)
	// stageFetch offers a topic that holds about sizeBytes.
	stageFetch(ctx context.Context, w *load.Workload, sizeBytes int64) (*stage, error)
	// facts are its version and setup.
	facts() []report.Fact
	// compilesItself reports whether it gets faster with use, as a JVM does.
	compilesItself() bool
	// close ends its processes, also those of a stage that a failure left standing.
	close()
}

// A stage is a server that is ready for one run.
type stage struct {
	pids       []int         // one for each broker
	dataDir    string        // holds the files of all
	deferral   time.Duration // how long after its last answer the server may still work on the run
	touchBytes int           // of page cache that the run is expected to need
	// verify, if set, checks that the server holds what it acknowledged.
	verify func(context.Context, load.Result) error
	// clear deletes the data and leaves the contender idle.
	clear func(context.Context) error
}
