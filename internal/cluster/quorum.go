package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	storeName    = "raft.db"
	snapshotName = "snapshot"
	// loneAddress stands in the raft configuration for a broker with no cluster
	// port. Raft knows a voter by its node id, so the address can be changed later.
	loneAddress = "lone"

	// A lone voter is its own majority, so no delay can cost it the lead. It
	// steps down only when a write fails, and stands again after heartbeatTimeout.
	heartbeatTimeout = 500 * time.Millisecond
	electionTimeout  = 2 * time.Second
	// commitPatience is how long an entry waits for a leader before it is refused.
	commitPatience = 20 * time.Second

	// trailingEntries stay in the log behind a snapshot.
	trailingEntries = 64
)

// quorum is the raft node and its storage. One goroutine at a time may use it.
type quorum struct {
	raft    *raft.Raft
	store   *store
	closing <-chan struct{}
	// unsure is set while an entry that was reported as failed may yet be applied.
	unsure bool
}

// openQuorum starts raft on the state in dir, or on a new cluster of one if there is none.
func openQuorum(dir *datadir.Dir, m *machine, logger *slog.Logger, closing <-chan struct{}) (_ *quorum, err error) {
	q := &quorum{closing: closing}
	// bbolt and raft both answer a damaged file with a panic, or with a fault in its mapping.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s is damaged: %v", storeName, cause)
		} else if err != nil && q.store != nil {
			_ = q.store.Close()
		}
	}()

	snapshots, err := openSnapshotFile(filepath.Join(dir.MetadataPath(), snapshotName))
	if err != nil {
		return nil, err
	}
	if q.store, err = openStore(filepath.Join(dir.MetadataPath(), storeName), logger, closing); err != nil {
		return nil, fmt.Errorf("%s cannot be opened: %w", storeName, err)
	}
	settings := raftSettings(m.selfID, logger)
	_, transport := raft.NewInmemTransport(loneAddress)
	fresh, err := checkHistory(q.store, snapshots.index())
	if err != nil {
		return nil, err
	}
	if fresh {
		if err := bootstrap(dir, settings, q.store, snapshots, transport); err != nil {
			return nil, err
		}
	}
	if q.raft, err = raft.NewRaft(settings, m, q.store, q.store, snapshots, transport); err != nil {
		return nil, cmp.Or(m.failed(), err)
	}
	// Lowering the heartbeat timeout makes raft stand for election at once.
	lowered := q.raft.ReloadableConfig()
	lowered.HeartbeatTimeout = heartbeatTimeout
	if err := q.raft.ReloadConfig(lowered); err != nil {
		return nil, errors.Join(err, q.raft.Shutdown().Error())
	}
	return q, nil
}

func raftSettings(nodeID int32, logger *slog.Logger) *raft.Config {
	settings := raft.DefaultConfig()
	settings.LocalID = raft.ServerID(strconv.Itoa(int(nodeID)))
	settings.Logger = newRaftLogger(logger)
	settings.HeartbeatTimeout = 2 * heartbeatTimeout
	settings.LeaderLeaseTimeout = heartbeatTimeout
	settings.ElectionTimeout = electionTimeout
	settings.TrailingLogs = trailingEntries
	settings.SnapshotThreshold = math.MaxUint64 // the machine says when
	settings.NoLegacyTelemetry = true
	return settings
}

// checkHistory makes sure that the snapshot and the log leave no gap, and reports whether both are empty.
func checkHistory(s *store, snapshotIndex uint64) (fresh bool, err error) {
	first, firstErr := s.FirstIndex()
	last, lastErr := s.LastIndex()
	switch {
	case firstErr != nil || lastErr != nil:
		return false, cmp.Or(firstErr, lastErr)
	case first > snapshotIndex+1:
		return false, fmt.Errorf("the snapshot is missing or old: it reaches entry %d, and %s starts at %d", snapshotIndex, storeName, first)
	case last < snapshotIndex:
		return false, fmt.Errorf("%s is missing or old: it reaches entry %d, and the snapshot %d", storeName, last, snapshotIndex)
	}
	return last == 0, nil
}

func bootstrap(dir *datadir.Dir, settings *raft.Config, s *store, snapshots raft.SnapshotStore, transport raft.Transport) error {
	if err := dir.RequireNoPartitions(); err != nil {
		return err
	}
	if err := datadir.Sync(dir.MetadataPath()); err != nil {
		return err
	}
	// Raft would store a term and then the first entry, and a crash in between
	// leaves a node that can never be elected. The first election stores a term anyway.
	discardTerm := raft.NewInmemStore()
	self := raft.Server{ID: settings.LocalID, Address: transport.LocalAddr()}
	return raft.BootstrapCluster(settings, s, discardTerm, snapshots, transport, raft.Configuration{Servers: []raft.Server{self}})
}

// catchUp returns once the machine has applied all that it ever will of the entries sent so far.
func (q *quorum) catchUp() error {
	if !q.unsure {
		return nil
	}
	return q.asLeader(func() raft.Future { return q.raft.Barrier(heartbeatTimeout) })
}

// commit returns once entry is on disk and applied. Only an essential entry may use the reserved space.
func (q *quorum) commit(entry []byte, essential bool) error {
	if err := q.store.requireRoom(len(entry)); err != nil && !essential {
		return storageError(err)
	}
	var future raft.ApplyFuture
	err := q.asLeader(func() raft.Future {
		future = q.raft.Apply(entry, heartbeatTimeout)
		return future
	})
	if err != nil {
		return err
	}
	err, _ = future.Response().(error)
	return err
}

// asLeader runs send until it succeeds, riding out elections.
func (q *quorum) asLeader(send func() raft.Future) error {
	patience := time.After(commitPatience)
	for {
		if q.raft.State() == raft.Leader {
			err := send().Error()
			if q.unsure = err != nil; err == nil {
				return nil
			}
			if !errors.Is(err, raft.ErrNotLeader) && !errors.Is(err, raft.ErrLeadershipLost) && !errors.Is(err, raft.ErrEnqueueTimeout) {
				return storageError(err)
			}
		}
		if failure := q.store.failure.Load(); failure != nil {
			return storageError(*failure)
		}
		select {
		case <-q.raft.LeaderCh():
		case <-time.After(retryInterval):
		case <-patience:
			return errcode.New(errcode.RequestTimedOut, "no metadata could be stored for %v", commitPatience)
		case <-q.closing:
			return errClosed
		}
	}
}

func storageError(cause error) error {
	return errcode.New(errcode.KafkaStorageError, "metadata cannot be written: %v", cause)
}

// close needs closing to be closed already.
func (q *quorum) close() error { return errors.Join(q.raft.Shutdown().Error(), q.store.Close()) }
