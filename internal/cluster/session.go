package cluster

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// session is this broker's standing with the controller. A lone broker needs only the epoch.
type session struct {
	epoch atomic.Int64
	phase atomic.Int32
	// leaving is set once this broker has begun to stop.
	leaving atomic.Bool
}

// Epoch returns the epoch of this broker's registration.
func (c *Cluster) Epoch() int64 { return c.session.epoch.Load() }

// Activate says that the logs are open, and returns once the image shows this broker as active.
func (c *Cluster) Activate(ctx context.Context) error {
	if c.lone() {
		return nil
	}
	c.session.phase.Store(int32(PhaseReady))
	return c.persist(ctx, "waiting for the controller to let this broker serve", func(ctx context.Context) error {
		if _, err := beating.ask(ctx, c, c.pulse()); err != nil {
			return err
		}
		if !c.Image().Broker(c.self.ID).Active() {
			return errcode.New(errcode.BrokerNotAvailable, "it is still fenced")
		}
		return nil
	})
}

// pulse is a heartbeat, and what its sender knows.
type pulse struct {
	Heartbeat
	Applied uint64 `json:"applied"`
	// Fenced is set if the sender's image shows it as fenced.
	Fenced bool `json:"fenced"`
}

func (c *Cluster) pulse() *pulse {
	return &pulse{
		Heartbeat: Heartbeat{ID: c.self.ID, Epoch: c.Epoch(), Phase: Phase(c.session.phase.Load())},
		Applied:   c.machine.applied.Load(), Fenced: c.ownEntry().fenced,
	}
}

// ownEntry is what the image says of this broker's id.
type ownEntry struct {
	epoch  int64
	fenced bool
}

func (c *Cluster) ownEntry() ownEntry {
	if image := c.Image(); image != nil {
		if b := image.Broker(c.self.ID); b != nil {
			return ownEntry{b.Epoch, b.Fenced}
		}
	}
	return ownEntry{}
}

var beating = &operation[pulse, none]{
	method: "heartbeat", urgent: true,
	run: func(o *office, p *pulse) (*none, error) {
		if p.Applied > o.machine.applied.Load() { // this controller has been replaced, and has yet to learn of it
			return nil, errNotController
		}
		beat := p.Heartbeat
		// It must first have learnt which partitions it no longer leads.
		if b := o.image().Broker(p.ID); b != nil && b.Fenced && !p.Fenced && beat.Phase == PhaseReady {
			beat.Phase = PhaseStarting
		}
		records, err := o.controller.Heartbeat(o.image(), beat, time.Now())
		if err != nil {
			return nil, err
		}
		return &none{}, o.commitAll(records)
	},
}

func (c *Cluster) startSession(epoch int64) {
	c.session.epoch.Store(epoch)
	c.workers.Go(c.beat)
}

// beat sends a heartbeat at each interval, to each new controller, and when its own entry changes.
func (c *Cluster) beat() {
	for failures := 0; c.life.Err() == nil; {
		ctx, cancel := either(c.life, c.lead.changed.next())
		wait, known := c.settings.HeartbeatInterval, c.ownEntry()
		switch err := c.sendPulse(c.pulse()); errcode.Of(err) {
		case errcode.None:
			failures = 0
		case errcode.StaleBrokerEpoch, errcode.BrokerIDNotRegistered:
			c.fail(fmt.Errorf("node %d has been unregistered, or another broker has taken its id: %w", c.self.ID, err))
		default:
			wait = min(wait, backoff(failures))
			failures++
		}
		ctx, expire := context.WithTimeout(ctx, wait)
		if c.machine.await(ctx, func() bool { return c.ownEntry() != known }) != nil {
			<-ctx.Done()
		}
		expire()
		cancel()
	}
}

func (c *Cluster) sendPulse(p *pulse) error {
	// A broker that cannot store the metadata would not learn what it leads, so it lets itself be fenced.
	if err := c.quorum.store.failed(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.life, c.settings.SessionTimeout)
	defer cancel()
	_, err := beating.try(ctx, c, p)
	return err
}
