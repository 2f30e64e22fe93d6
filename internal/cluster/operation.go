package cluster

import (
	"cmp"
	"context"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/peer"
)

// patience is how long a change waits for a controller before it is refused.
const patience = 20 * time.Second

var errNoController = errcode.New(errcode.RequestTimedOut, "no controller answered for %v; a majority of the voters must be running", patience)

// operation is something that any broker may ask of the controller. It may be run twice for one request.
type operation[Req, Resp any] struct {
	method string
	urgent bool
	// prepare, if set, runs first and beside other jobs, so it may call other brokers. A response of its own ends the operation.
	prepare func(ctx context.Context, c *Cluster, request *Req) (*Resp, error)
	run     func(o *office, request *Req) (*Resp, error)
}

// verdict is the controller's response, and how far a broker must have applied the log to see what the controller saw.
type verdict[Resp any] struct {
	Index    uint64 `json:"index"`
	Response *Resp  `json:"response"`
}

// none is a request or a response with nothing to say.
type none struct{}

// serveOperations lets other brokers ask for each operation.
func (c *Cluster) serveOperations() {
	for _, op := range []interface{ serve(*Cluster) }{
		registering, promoting, unregistering, beating, describingQuorum,
		creatingTopics, deletingTopics, growingTopics, alteringSettings, reservingProducerIDs,
		changingISR, electing, reassigning,
		changingUsers, creatingACLs, deletingACLs, changingQuotas,
	} {
		op.serve(c)
	}
}

func (op *operation[Req, Resp]) serve(c *Cluster) {
	peer.Handle(c.roster.peers, op.method, func(ctx context.Context, _ int32, request *Req) (*verdict[Resp], error) {
		return op.decide(ctx, c, request)
	})
}

// decide runs the operation here.
func (op *operation[Req, Resp]) decide(ctx context.Context, c *Cluster, request *Req) (*verdict[Resp], error) {
	if c.leader() != c.self.ID {
		return nil, errNotController
	}
	if op.prepare != nil {
		if response, err := op.prepare(ctx, c, request); response != nil || err != nil {
			return &verdict[Resp]{Response: response}, err
		}
	}
	var v verdict[Resp]
	err := c.submit(ctx, op.urgent, func(o *office) (err error) {
		v.Response, err = op.run(o, request)
		v.Index = c.machine.applied.Load()
		return err
	})
	if err != nil {
		return nil, err
	}
	return &v, nil
}

// try asks once, and gives up if the controller changes meanwhile.
func (op *operation[Req, Resp]) try(ctx context.Context, c *Cluster, request *Req) (*verdict[Resp], error) {
	changed := c.lead.changed.next()
	switch leader := c.leader(); leader {
	case c.self.ID:
		return op.decide(ctx, c, request)
	case nobody:
		return nil, errNotController
	default:
		ctx, cancel := either(ctx, changed)
		defer cancel()
		ctx, expire := context.WithTimeout(ctx, patience)
		defer expire()
		v, err := callNode[Req, verdict[Resp]](ctx, c.roster, leader, op.method, request)
		if err == nil && v.Response == nil {
			return nil, errcode.New(errcode.UnknownServerError, "node %d gave an empty answer to %s", leader, op.method)
		}
		return v, err
	}
}

// ask rides out elections, and returns once this broker's image is as new as the controller's was.
func (op *operation[Req, Resp]) ask(ctx context.Context, c *Cluster, request *Req) (*Resp, error) {
	ctx, cancel := either(ctx, c.life)
	defer cancel()
	for failures, started := 0, time.Now(); ; failures++ {
		changed := c.lead.changed.next()
		v, err := op.try(ctx, c, request)
		switch {
		case err == nil:
			return v.Response, c.catchUp(ctx, v.Index)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case !passing(err):
			return nil, err
		}
		if err := cmp.Or(c.machine.failed(), c.quorum.store.failed()); err != nil {
			return nil, err
		}
		if time.Since(started) > patience {
			return nil, errNoController
		}
		if !pause(ctx, changed, backoff(failures)) {
			return nil, context.Cause(ctx)
		}
	}
}

func (c *Cluster) catchUp(ctx context.Context, index uint64) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errcode.New(errcode.RequestTimedOut, "the change was made, but has not reached this broker"))
	defer cancel()
	return c.machine.awaitIndex(ctx, index)
}

// passing reports whether err says only that no controller was reached.
func passing(err error) bool {
	code := errcode.Of(err)
	return !answered(err) || code == errcode.NotController || code == errcode.BrokerNotAvailable
}

// refusal is an error in a form that can pass between brokers. It is nil for none.
type refusal = *errcode.Error

func refusalOf(err error) refusal {
	if err == nil {
		return nil
	}
	return &errcode.Error{Code: errcode.Of(err), Message: *errcode.MessageOf(err)}
}

func errorOf(r refusal) error {
	if r == nil {
		return nil
	}
	return r
}
