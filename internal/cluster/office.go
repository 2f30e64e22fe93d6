package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/raft"
)

const (
	// entryTargetBytes is where a change is split between raft entries. Small entries keep reserveBytes small.
	entryTargetBytes = 64 << 10
	tickInterval     = 100 * time.Millisecond
)

// office is this broker's time as the controller, within one raft term. Only the control goroutine uses it.
type office struct {
	*Cluster
	term       uint64
	controller *Controller
	// lapsed is set once an entry's fate is unknown, so that the image may be behind the log.
	lapsed bool
	// tenure ends when the office is left.
	tenure context.Context
	leave  context.CancelFunc
}

// job is work for the controller. No other change alters the image while it runs.
type job struct {
	run  func(*office) error
	done chan error
}

// submit runs work if this broker is the controller. If ctx ends first it may
// still be running, so the caller must not touch what it writes after an error.
func (c *Cluster) submit(ctx context.Context, urgent bool, work func(*office) error) error {
	queue, j := c.jobs, &job{run: work, done: make(chan error, 1)}
	if urgent {
		queue = c.urgentJobs
	}
	select {
	case queue <- j:
	case <-c.life.Done():
		return errClosed
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-j.done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// control runs the jobs one at a time, and takes the snapshots.
func (c *Cluster) control() {
	var ticks <-chan time.Time // a lone broker has nobody to watch
	if !c.lone() {
		ticks = time.Tick(tickInterval)
	}
	var o *office
	for {
		changed := c.lead.changed.next()
		o = c.holdOffice(o)
		if c.machine.takeSnapshotDue() {
			_ = c.quorum.raft.Snapshot().Error() // raft logs a failure, and the log still holds everything
		}
		var next *job
		select {
		case next = <-c.urgentJobs: // no session runs out while its heartbeat waits here
		default:
			select {
			case next = <-c.urgentJobs:
			case next = <-c.jobs:
			case <-ticks:
			case <-changed.Done():
			case <-c.life.Done():
				return
			}
		}
		o = c.holdOffice(o)
		switch {
		case next != nil && o == nil:
			next.done <- errNotController
		case next != nil:
			next.done <- next.run(o)
		case o != nil:
			o.tick()
		}
	}
}

// holdOffice returns o if it still holds, a new office if this broker can take one, and otherwise nil.
func (c *Cluster) holdOffice(o *office) *office {
	if o != nil {
		if !o.lapsed && c.quorum.leads(o.term) {
			return o
		}
		o.leave()
	}
	// After the barrier, the machine has applied all that it ever will of earlier entries.
	term := c.quorum.raft.CurrentTerm()
	mayLead := c.quorum.raft.State() == raft.Leader && c.life.Err() == nil && c.machine.failed() == nil &&
		c.quorum.raft.Barrier(enqueueTimeout).Error() == nil && c.quorum.leads(term)
	if err := c.machine.failed(); err != nil {
		c.fail(c.metadataError(err))
		return nil
	}
	if !mayLead {
		return nil
	}
	o = &office{Cluster: c, term: term, controller: NewController(c.self, time.Now())}
	o.tenure, o.leave = context.WithCancel(c.life)
	if !c.lone() {
		c.logger.Info("this broker is the controller", "term", term)
		c.workers.Go(func() { c.watchBrokers(o.tenure) })
	}
	return o
}

func (o *office) image() *Image { return o.machine.latest() }

// tick lets the controller do what has come due. What fails is due again at the next.
func (o *office) tick() {
	if !o.lapsed {
		_ = o.commitAll(o.controller.Tick(o.image(), time.Now()))
	}
}

// commitAll stores records that the cluster needs in order to keep running.
func (o *office) commitAll(records []record) error {
	_, err := o.commit(records, true)
	return err
}

// commit returns how many of the records are applied. The fate of the rest is unknown.
// Only essential ones may use the space that is reserved for a full disk.
func (o *office) commit(records []record, essential bool) (committed int, err error) {
	if len(records) > 0 && !o.lone() {
		before := o.image()
		defer func() { o.logBrokerChanges(before, o.image()) }()
	}
	for committed < len(records) {
		entry, count, err := encodeRecords(records[committed:], entryTargetBytes)
		if err != nil {
			return committed, err
		}
		if err := o.quorum.store.requireRoom(len(entry)); err != nil && !essential {
			return committed, storageError(err)
		}
		if err := o.quorum.commit(entry, o.term); err != nil {
			o.lapsed = true
			return committed, err
		}
		committed += count
	}
	return committed, nil
}

func (o *office) logBrokerChanges(before, after *Image) {
	for _, b := range after.Brokers {
		switch old := before.Broker(b.ID); {
		case old == nil || old.Epoch != b.Epoch:
			o.logger.Info("a broker has registered", "broker", b.ID, "epoch", b.Epoch, "address", b.ClusterAddr)
		case b.Stopping && !old.Stopping:
			o.logger.Info("a broker is stopping", "broker", b.ID)
		case b.Fenced && !old.Fenced && !b.Stopping:
			o.logger.Warn("a broker is fenced", "broker", b.ID)
		case !b.Fenced && old.Fenced:
			o.logger.Info("a broker is serving", "broker", b.ID)
		}
	}
}
