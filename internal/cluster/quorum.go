package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/datadir"
)

const (
	storeName    = "raft.db"
	snapshotName = "snapshot"

	// A lone voter is its own majority, so no delay can cost it the lead. It
	// steps down only when a write fails, and stands again after loneTimeout.
	loneTimeout = 500 * time.Millisecond
	// minQuorumTimeout keeps a setting from leaving no time to store a vote.
	minQuorumTimeout = 50 * time.Millisecond
	// enqueueTimeout is how long an entry waits for raft to take it.
	enqueueTimeout = 5 * time.Second
	// idleAppendInterval only makes up for a lost announceCommit.
	idleAppendInterval = 500 * time.Millisecond

	// trailingEntries stay in the log behind a snapshot.
	trailingEntries = 64
	// entriesPerAppend keeps a batch far below the largest call.
	entriesPerAppend = 16
)

// quorum is the raft node and its storage.
type quorum struct {
	store     *store
	snapshots *snapshotFile
	// fresh is set if there was no entry and no snapshot.
	fresh bool

	// These are nil until start.
	transport *transport
	raft      *raft.Raft
}

// openQuorum opens the raft state in dir.
func openQuorum(dir *datadir.Dir, logger *slog.Logger, closing <-chan struct{}) (*quorum, error) {
	q := &quorum{}
	err := guarded(func() (err error) {
		if q.snapshots, err = openSnapshotFile(filepath.Join(dir.MetadataPath(), snapshotName)); err != nil {
			return err
		}
		if q.store, err = openStore(filepath.Join(dir.MetadataPath(), storeName), q.snapshots, logger, closing); err != nil {
			return fmt.Errorf("%s cannot be opened: %w", storeName, err)
		}
		if q.fresh, err = checkHistory(q.store, q.snapshots.index(), dir.Member); err == nil && q.fresh {
			if err = dir.RequireNoPartitions(); err == nil {
				err = datadir.Sync(dir.MetadataPath())
			}
		}
		if err != nil {
			_ = q.store.Close()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return q, nil
}

// guarded runs work on the store. bbolt and raft both answer a damaged file with a panic, or with a fault in its mapping.
func guarded(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", storeName, cause)
		}
	}()
	return work()
}

// checkHistory makes sure that the snapshot and the log leave no gap, and reports whether both are empty.
func checkHistory(s *store, snapshotIndex uint64, member bool) (fresh bool, err error) {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	// A snapshot from the leader runs ahead of the log, but not of the term.
	term, _ := s.GetUint64([]byte("CurrentTerm"))
	switch {
	case firstErr != nil || lastErr != nil:
		return false, cmp.Or(firstErr, lastErr)
	case first > snapshotIndex+1:
		return false, fmt.Errorf("the snapshot is missing or old: it reaches entry %d, and %s starts at %d", snapshotIndex, storeName, first)
	case last < snapshotIndex && (!member || term == 0):
		return false, fmt.Errorf("%s is missing or old: it reaches entry %d, and the snapshot %d", storeName, last, snapshotIndex)
	}
	return last == 0 && snapshotIndex == 0, nil
}

// bootstrap makes self the only voter of a new cluster. Any others join it.
func (q *quorum) bootstrap(self raft.Server) error {
	// raft.BootstrapCluster would store a term first, and a crash after that
	// leaves a node that can never be elected. The first election stores a term anyway.
	configuration := raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{self}})
	err := q.store.StoreLog(&raft.Log{Index: 1, Term: 1, Type: raft.LogConfiguration, Data: configuration})
	q.fresh = err != nil
	return err
}

// start runs raft. After timeout of silence, a follower gives up on its leader and a leader on its followers.
func (q *quorum) start(self raft.Server, m *machine, roster *roster, timeout time.Duration, logger *slog.Logger) error {
	settings := raft.DefaultConfig()
	settings.LocalID = self.ID
	settings.Logger = newRaftLogger(logger)
	settings.HeartbeatTimeout, settings.ElectionTimeout, settings.LeaderLeaseTimeout = timeout, timeout, timeout
	settings.CommitTimeout = idleAppendInterval
	settings.MaxAppendEntries = entriesPerAppend
	settings.TrailingLogs = trailingEntries
	settings.SnapshotThreshold = math.MaxUint64 // the machine says when
	settings.ShutdownOnRemove = false
	settings.NoLegacyTelemetry = true

	q.transport = newTransport(self.ID, self.Address, roster, q.store)
	m.onCommit = q.transport.announceCommit
	return guarded(func() (err error) {
		if q.raft, err = raft.NewRaft(settings, m, q.store, q.store, q.snapshots, q.transport); err != nil {
			return cmp.Or(m.failed(), err)
		}
		q.transport.serve(q.raft)
		return nil
	})
}

// stand makes this voter run for election at once, in a term after the given one.
// It asks as the heir of a leadership transfer does, which voters hear even while they believe in a leader.
func (q *quorum) stand(ctx context.Context, afterTerm uint64) {
	if own := q.raft.CurrentTerm(); q.raft.State() == raft.Candidate || own < afterTerm {
		q.follow(ctx, max(own+1, afterTerm)) // only a follower starts a new election
	}
	_, _ = q.transport.deliver(ctx, raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: q.transport.header()}})
}

// follow makes raft a follower in a newer term, by a request for its vote that has an empty log and so cannot win it.
func (q *quorum) follow(ctx context.Context, term uint64) {
	_, _ = q.transport.deliver(ctx, raft.RPC{Command: &raft.RequestVoteRequest{
		RPCHeader: raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax}, Term: term, LeadershipTransfer: true,
	}})
}

// leads reports whether this broker is the leader of term.
func (q *quorum) leads(term uint64) bool {
	return q.raft.State() == raft.Leader && q.raft.CurrentTerm() == term
}

// commit returns once entry, which was decided in term, is applied.
func (q *quorum) commit(entry []byte, term uint64) error {
	future := q.raft.ApplyLog(raft.Log{Data: entry, Extensions: termStamp(term)}, enqueueTimeout)
	if err := outcomeOf(future); err != nil {
		return err
	}
	err, _ := future.Response().(error)
	return err
}

// outcomeOf waits for a write to raft. After errNotController it may still take effect.
func outcomeOf(future raft.Future) error {
	err := future.Error()
	if err == nil {
		return nil
	}
	ofLeadership := []error{raft.ErrNotLeader, raft.ErrLeadershipLost, raft.ErrEnqueueTimeout, raft.ErrLeadershipTransferInProgress}
	if slices.Contains(ofLeadership, err) {
		return errNotController
	}
	return storageError(err)
}

// servers returns the newest configuration that r has, committed or not.
func servers(r *raft.Raft) []raft.Server { return r.GetConfiguration().Configuration().Servers }

func voters(r *raft.Raft) []raft.Server {
	return slices.DeleteFunc(slices.Clone(servers(r)), func(s raft.Server) bool { return s.Suffrage != raft.Voter })
}

func findServer(r *raft.Raft, id raft.ServerID) (raft.Server, bool) {
	for _, s := range servers(r) {
		if s.ID == id {
			return s, true
		}
	}
	return raft.Server{}, false
}

func (q *quorum) votes() bool {
	self, member := findServer(q.raft, q.transport.id)
	return member && self.Suffrage == raft.Voter
}

// close needs the store's closing to be closed already.
func (q *quorum) close() (err error) {
	if q.transport != nil {
		q.transport.close()
	}
	if q.raft != nil {
		err = q.raft.Shutdown().Error()
	}
	return errors.Join(err, q.store.Close())
}
