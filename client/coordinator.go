package client

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
)

// coordinator makes calls to whichever broker coordinates a group.
type coordinator struct {
	client *Client
	group  string
	pool   *sessions
	broker atomic.Int32 // noBroker until it is found
}

func (c *Client) coordinatorOf(group string, pool *sessions) *coordinator {
	co := &coordinator{client: c, group: group, pool: pool}
	co.broker.Store(noBroker)
	return co
}

// call makes one attempt at a request.
func (co *coordinator) call(ctx context.Context, op native.Opcode, request, answer native.Message) error {
	return co.callWithin(ctx, co.client.config.RequestTimeout, op, request, answer)
}

func (co *coordinator) callWithin(ctx context.Context, timeout time.Duration, op native.Opcode, request, answer native.Message) error {
	broker := co.broker.Load()
	if broker == noBroker {
		found, err := survey(ctx, co.client, func(ctx context.Context, asked int32) (found native.Broker, err error) {
			err = co.client.call(ctx, asked, native.OpFindCoordinator, &native.Name{Name: co.group}, &found)
			return found, err
		})
		if err != nil {
			return err
		}
		co.client.learnBrokers(found)
		broker = found.ID
		co.broker.Store(broker)
	}
	s, err := co.client.session(ctx, co.pool, broker)
	if err == nil {
		err = s.call(ctx, timeout, op, request, answer)
	}
	return co.check(err)
}

// check has the next call find the coordinator again if err may mean that it has moved.
func (co *coordinator) check(err error) error {
	if retriable(err) {
		co.broker.Store(noBroker)
	}
	return err
}

// commit makes one attempt to store offsets.
func (co *coordinator) commit(ctx context.Context, request *native.Commit) error {
	var answer native.Outcomes
	if err := co.call(ctx, native.OpCommitOffsets, request, &answer); err != nil {
		return err
	}
	if len(answer.Outcomes) != len(request.Offsets) {
		return protocolErrorf("committed %d offsets and got %d outcomes", len(request.Offsets), len(answer.Outcomes))
	}
	for _, outcome := range answer.Outcomes {
		if err := errorOf(outcome); err != nil {
			return co.check(err)
		}
	}
	return nil
}
