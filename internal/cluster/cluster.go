// Package cluster keeps the metadata of a cluster on raft: its brokers, its
// topics, the settings changed while it runs and the producer ids given out.
// A lone broker is a cluster of one that opens no port.
//
// The raft leader is the controller. It decides each change by a plain function
// of the current Image, and stores the decision as records. On every broker, the
// machine applies records to make the next Image. Any broker may ask for a change.
package cluster

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/peer"
	"github.com/penstock-broker/penstock/internal/ratelog"
)

var (
	errClosed        = errcode.New(errcode.NotController, "the broker is shutting down")
	errNotController = errcode.New(errcode.NotController, "the controller is changing")
)

// Options are the arguments of Open.
type Options struct {
	Dir      *datadir.Dir
	Settings *config.Broker
	Self     Broker // its Rack defaults to the one in Settings, and Open sets DirectoryID and Incarnation
	Logger   *slog.Logger
	// Peers is nil for a lone broker. Open starts to serve it, and the caller closes it.
	Peers *peer.Node
	// Voters has the cluster address of each broker that is to vote, by node id.
	Voters map[int32]string
	// OnChange is told of each image after the one that Open leaves, one at a time, before Image
	// returns it and before the change's proposer returns. It must not wait for the Cluster.
	// With Peers, the first call may come before Open has returned.
	OnChange func(*Image)
}

// Cluster is this broker's view of the metadata and its way to change it. A change may wait
// for the disk and for other brokers. Once it has succeeded, Image shows it.
type Cluster struct {
	self     Broker // its DirectoryID is settled before raft starts
	settings config.Replication
	dir      *datadir.Dir
	logger   *slog.Logger

	machine *machine
	roster  *roster
	quorum  *quorum
	// running is quorum, from the moment that raft runs.
	running   atomic.Pointer[quorum]
	clusterID atomic.Pointer[string]
	lead      lead
	session   session

	// The controller takes urgent jobs first.
	jobs, urgentJobs chan *job
	producerIDs      producerIDBlock

	life    context.Context // ends with errClosed
	end     context.CancelCauseFunc
	workers sync.WaitGroup
	failure chan error
	// stop is shutDown, once.
	stop func() error
}

// Open replays the metadata in o.Dir, forms or joins the cluster and registers this broker.
// With Peers it waits for a quorum until ctx ends, and leaves the broker fenced until Activate.
func Open(ctx context.Context, o Options) (*Cluster, error) {
	c := &Cluster{
		self: o.Self, settings: o.Settings.Replication, dir: o.Dir,
		logger:  ratelog.Wrap(cmp.Or(o.Logger, slog.Default())),
		machine: newMachine(o.Settings, o.Self.ID), roster: newRoster(o.Peers, o.Voters),
		jobs: make(chan *job), urgentJobs: make(chan *job), failure: make(chan error, 1),
		producerIDs: producerIDBlock{turn: make(chan struct{}, 1)},
	}
	c.self.Rack = cmp.Or(c.self.Rack, o.Settings.Rack)
	c.self.Incarnation = time.Now().UnixNano()
	c.settings.QuorumTimeout = max(c.settings.QuorumTimeout, minQuorumTimeout)
	c.clusterID.Store(new(o.Dir.ClusterID))
	c.life, c.end = context.WithCancelCause(context.Background())
	c.stop = sync.OnceValue(c.shutDown)

	enter := c.join
	if c.lone() {
		c.settings.QuorumTimeout, enter = loneTimeout, c.startAlone
	}
	if err := enter(ctx); err != nil {
		_ = c.stop() // the first failure is the one to report
		return nil, err
	}
	if o.OnChange == nil {
		o.OnChange = func(*Image) {}
	}
	c.machine.goLive(o.OnChange)
	return c, nil
}

func (c *Cluster) lone() bool { return c.roster.peers == nil }

// startAlone has no use for a context, since it waits for nothing but the disk.
func (c *Cluster) startAlone(context.Context) error {
	if err := c.openStorage(); err != nil {
		return err
	}
	if err := c.startRaft(); err != nil {
		return err
	}
	c.quorum.stand(c.life, 0)
	admitted, err := registering.ask(c.life, c, c.registration())
	if err != nil {
		return c.metadataError(err)
	}
	if admitted.Refusal != "" {
		return c.refused(admitted.Refusal)
	}
	c.session.epoch.Store(admitted.Epoch)
	return nil
}

// openStorage also gives a directory that is no member of a cluster, and has no raft state, a cluster of its own.
func (c *Cluster) openStorage() (err error) {
	if c.quorum, err = openQuorum(c.dir, c.logger, c.life.Done()); err != nil {
		return c.metadataError(err)
	}
	if c.quorum.fresh && c.dir.Member {
		// Whatever it had stored, and voted for, is gone.
		if err := c.dir.Amend(func(id *datadir.Identity) { id.DirectoryID = datadir.NewTextID() }); err != nil {
			return err
		}
	}
	c.self.DirectoryID = c.dir.DirectoryID
	if c.quorum.fresh && !c.dir.Member && c.dir.ClusterID != "" {
		return c.metadataError(c.quorum.bootstrap(serverOf(&c.self)))
	}
	return nil
}

func serverOf(b *Broker) raft.Server {
	return raft.Server{ID: serverID(b.ID, b.DirectoryID), Address: serverAddress(b.ID, b.ClusterAddr)}
}

func (c *Cluster) startRaft() error {
	if err := c.quorum.start(serverOf(&c.self), c.machine, c.roster, c.settings.QuorumTimeout, c.logger); err != nil {
		return c.metadataError(err)
	}
	c.quorum.raft.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if _, ofLeader := o.Data.(raft.LeaderObservation); ofLeader {
			c.lead.changed.fire()
		}
		return false
	}))
	c.running.Store(c.quorum)
	c.workers.Go(c.control)
	if !c.lone() {
		c.workers.Go(c.watchLeader)
	}
	return nil
}

func (c *Cluster) metadataError(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("metadata in %s: %w", c.dir.MetadataPath(), cause)
}

// Image returns the newest metadata. It takes no lock.
func (c *Cluster) Image() *Image { return c.machine.published.Load() }

// Failed yields why this broker must stop, if that ever comes: another has taken its id, or its metadata cannot be read.
func (c *Cluster) Failed() <-chan error { return c.failure }

func (c *Cluster) fail(cause error) {
	select {
	case c.failure <- cause:
	default:
	}
}

// Close finishes the change under way and refuses later ones. Image still works afterwards.
func (c *Cluster) Close() error {
	c.takeLeave()
	return c.stop()
}

func (c *Cluster) shutDown() error {
	c.end(errClosed)
	if q := c.running.Load(); q != nil && !c.lone() && c.IsController() {
		q.follow(context.Background(), q.raft.CurrentTerm()+1) // or an entry might wait for followers that have stopped
	}
	c.workers.Wait()
	c.running.Store(nil)
	if c.quorum == nil {
		return nil
	}
	return c.quorum.close()
}
