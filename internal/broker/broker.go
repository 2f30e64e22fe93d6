// Package broker is the core that every protocol calls. It keeps this node's
// partitions and coordinators in step with the cluster's metadata.
package broker

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/group"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/peer"
	"github.com/penstock-broker/penstock/internal/quota"
	"github.com/penstock-broker/penstock/internal/ratelog"
	"github.com/penstock-broker/penstock/internal/txn"
)

// diskParallelism is how many partitions are opened or closed at once.
const diskParallelism = 16

// Options are the arguments of Open.
type Options struct {
	Dir      *datadir.Dir
	Settings *config.Broker
	// Self is this broker and the address that it tells clients.
	Self   cluster.Broker
	Logger *slog.Logger
	// Peers and Voters are as in cluster.Options.
	Peers       *peer.Node
	Voters      map[int32]string
	Policy      auth.Policy
	QuotaWindow quota.Window
}

// Broker is one node. It is safe for concurrent use.
type Broker struct {
	Settings     *config.Broker
	Cluster      *cluster.Cluster
	Groups       *group.Coordinator
	Transactions *txn.Coordinator
	Peers        *peer.Node // nil for a lone broker

	self  cluster.Broker
	store *partition.Store
	// topics is replaced whole on each change, so reactors read it without a lock.
	topics atomic.Pointer[topicSet]
	// newest is the image of topics, or the one that is being applied.
	newest atomic.Pointer[cluster.Image]

	applying  sync.Mutex
	opened    bool
	postponed *cluster.Image
	placed    func([]*partition.Partition)

	policy    auth.Policy
	directory *auth.Directory
	meters    *quota.Meters
	access    accessCounts
	accessLog *slog.Logger

	reviewer   *reviewer
	lives      lives
	isrChanges isrChanges

	stopUpkeep context.CancelFunc
	upkeep     sync.WaitGroup
}

// Open recovers the metadata and every partition.
func Open(ctx context.Context, o Options) (*Broker, error) {
	b := &Broker{Settings: o.Settings, self: o.Self, Peers: o.Peers, policy: o.Policy}
	b.directory, b.meters, b.accessLog = auth.NewDirectory(b.credentials), quota.NewMeters(o.QuotaWindow), ratelog.Wrap(o.Logger)
	b.reviewer = newReviewer(b, ratelog.Wrap(o.Logger))
	b.topics.Store(&topicSet{})
	var err error
	b.Cluster, err = cluster.Open(ctx, cluster.Options{
		Dir: o.Dir, Settings: o.Settings, Self: o.Self, Logger: o.Logger, Peers: o.Peers, Voters: o.Voters, OnChange: b.imageChanged,
	})
	if err != nil {
		return nil, err
	}
	image := b.Cluster.Image()
	b.store = partition.NewStore(partition.StoreOptions{Dir: o.Dir, NodeID: o.Self.ID, Logger: o.Logger, Attention: b.reviewer.attend})
	if err := b.store.RemoveDeleted(func(id partition.ID) bool { return b.keeps(image, id) }); err != nil {
		o.Logger.Error("cannot remove the partitions that were deleted or have moved", "cause", err)
	}
	b.Groups, b.Transactions = b.newGroupCoordinator(o.Logger), b.newTransactionCoordinator(o.Logger)
	b.applyFirst(image)

	ctx, b.stopUpkeep = context.WithCancel(context.Background())
	b.upkeep.Go(func() { b.expireRegularly(ctx) })
	b.upkeep.Go(func() { b.compactRegularly(ctx) })
	if b.Peers != nil {
		b.serveCalls()
		b.upkeep.Go(func() { b.reviewer.reviewRegularly(ctx) })
		b.upkeep.Go(func() { b.reviewer.sendProposals(ctx) })
	}
	return b, nil
}

// Close syncs and closes everything. Stop the protocol endpoints first.
func (b *Broker) Close() error {
	b.stopUpkeep()
	b.upkeep.Wait()
	clusterErr := b.Cluster.Close()
	b.Transactions.Close() // first, as its markers pass through the groups
	b.Groups.Close()

	var closing errgroup.Group
	closing.SetLimit(diskParallelism)
	for p := range b.Partitions() {
		closing.Go(p.Close)
	}
	err := errors.Join(closing.Wait(), clusterErr)
	b.store.Close()
	// A log that has failed may have lost records, as in a crash.
	if err == nil && !b.store.HadFailure() {
		err = b.Cluster.MarkClean()
	}
	return err
}

func (b *Broker) expireRegularly(ctx context.Context) {
	ticker := time.NewTicker(b.Settings.RetentionCheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		for p := range b.Partitions() {
			if ctx.Err() != nil {
				return
			}
			p.Expire(time.Now(), b.Cluster.Image().Settings.ProducerIDExpiration)
		}
	}
}
