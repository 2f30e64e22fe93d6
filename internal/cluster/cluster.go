// Package cluster keeps the metadata of a cluster on raft: its brokers, its
// topics, the settings changed while it runs and the producer ids given out.
// A lone broker is a cluster of one that opens no port.
//
// The controller decides each change by a plain function of the current Image,
// and stores the decision as records. The machine applies records to make the next Image.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/peer"
	"github.com/penstock-broker/penstock/internal/ratelog"
)

// entryTargetBytes is where a change is split between raft entries. Small entries keep reserveBytes small.
const entryTargetBytes = 64 << 10

var errClosed = errcode.New(errcode.NotController, "the broker is shutting down")

// Options are the arguments of Open.
type Options struct {
	Dir      *datadir.Dir
	Settings *config.Broker
	Self     Broker // its Rack defaults to the one in Settings
	Logger   *slog.Logger
	// Peers is nil for a lone broker. Voters has the cluster address of each broker that is to vote, by node id.
	Peers  *peer.Node
	Voters map[int32]string
	// OnChange is told of each image after the one that Open leaves, one at a time,
	// before Image returns it and before the change's proposer returns. It must not wait for the Cluster.
	OnChange func(*Image)
}

// Cluster is this broker's view of the metadata and its way to change it.
// Every method but Image may wait for the disk.
type Cluster struct {
	logger  *slog.Logger
	machine *machine
	quorum  *quorum

	changes chan *change
	closing chan struct{}
	stopped chan struct{}
	close   func() error

	producerIDs producerIDBlock
}

// change is one job for the controller.
type change struct {
	// decide sees an image that no other change will alter before these records are applied.
	decide func(*Image) []record
	// essential lets the change use the space that is reserved for a full disk.
	essential bool
	done      chan outcome
}

// outcome says how far a change got. The fate of records past committed is unknown.
type outcome struct {
	decided   bool // decide has run and returned
	committed int
	err       error
}

// Open replays the metadata in o.Dir and registers this broker, which raises
// the leader epoch of each partition that it leads.
func Open(_ context.Context, o Options) (*Cluster, error) {
	c := &Cluster{
		logger:      ratelog.Wrap(cmp.Or(o.Logger, slog.Default())),
		machine:     newMachine(o.Settings, o.Self.ID),
		changes:     make(chan *change),
		closing:     make(chan struct{}),
		stopped:     make(chan struct{}),
		producerIDs: producerIDBlock{turn: make(chan struct{}, 1)},
	}
	if err := c.start(o); err != nil {
		return nil, fmt.Errorf("metadata in %s: %w", o.Dir.MetadataPath(), err)
	}
	c.close = sync.OnceValue(func() error {
		close(c.closing)
		<-c.stopped
		return c.quorum.close()
	})
	go c.control()
	return c, nil
}

func (c *Cluster) start(o Options) (err error) {
	if c.quorum, err = openQuorum(o.Dir, c.machine, c.logger, c.closing); err != nil {
		return err
	}
	if err := c.register(o); err != nil {
		close(c.closing)
		_ = c.quorum.close()
		return err
	}
	return nil
}

// register also catches the machine up, since its record is applied after all earlier ones.
func (c *Cluster) register(o Options) error {
	o.Self.Rack = cmp.Or(o.Self.Rack, o.Settings.Rack)
	if _, err := c.commit([]record{brokerStarted(o.Dir.ClusterID, o.Self)}, true); err != nil {
		return err
	}
	if o.OnChange == nil {
		o.OnChange = func(*Image) {}
	}
	c.machine.goLive(o.OnChange)
	if id := c.Image().ClusterID; id != o.Dir.ClusterID {
		return fmt.Errorf("it belongs to cluster %s, but the data directory to cluster %s", id, o.Dir.ClusterID)
	}
	return nil
}

// Image returns the newest metadata. It takes no lock.
func (c *Cluster) Image() *Image { return c.machine.published.Load() }

// Close finishes the change under way and refuses later ones. Image still works afterwards.
func (c *Cluster) Close() error { return c.close() }

// control runs the changes one at a time.
func (c *Cluster) control() {
	defer close(c.stopped)
	for {
		if c.machine.takeSnapshotDue() {
			_ = c.quorum.raft.Snapshot().Error() // raft logs a failure, and the log still holds everything
		}
		select {
		case job := <-c.changes:
			job.done <- c.run(job)
		case <-c.closing:
			return
		}
	}
}

func (c *Cluster) run(job *change) outcome {
	if err := c.quorum.catchUp(); err != nil {
		return outcome{err: err}
	}
	committed, err := c.commit(job.decide(c.Image()), job.essential)
	return outcome{decided: true, committed: committed, err: err}
}

func (c *Cluster) commit(records []record, essential bool) (committed int, err error) {
	for committed < len(records) {
		entry, count, err := encodeRecords(records[committed:], entryTargetBytes)
		if err == nil {
			err = c.quorum.commit(entry, essential)
		}
		if err != nil {
			return committed, err
		}
		committed += count
	}
	return committed, nil
}

// propose hands a change to the controller and waits for it. If ctx ends first
// the change may still be running, so the caller must not touch what decide
// writes unless the outcome says that it has returned.
func (c *Cluster) propose(ctx context.Context, job change) outcome {
	job.done = make(chan outcome, 1)
	select {
	case c.changes <- &job:
	case <-c.closing:
		return outcome{err: errClosed}
	case <-ctx.Done():
		return outcome{err: ctx.Err()}
	}
	select {
	case result := <-job.done:
		return result
	case <-ctx.Done():
		return outcome{err: ctx.Err()}
	}
}
