package cluster

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/peer"
)

const (
	// cleanStopName holds the broker epoch of the last clean stop. The next
	// registration raises the epoch, so the file need not be removed.
	cleanStopName = "clean-stop"

	catchUpMethod = "catch_up"
	// farewellTimeout bounds each step of a stop that the cluster can do without.
	farewellTimeout = time.Second
)

var errNoQuorum = errors.New("a majority of the voters has stopped")

// HandOver moves the controller and the lead of partitions to other brokers, where
// there are any, and returns once they know. It fails at once if too few voters run.
func (c *Cluster) HandOver(ctx context.Context) error {
	if c.lone() {
		return nil
	}
	c.session.leaving.Store(true)
	ctx, cancel := c.whileQuorumRuns(ctx)
	defer cancel()
	c.abdicate(ctx)
	if !c.Image().Settings.Replication.ControlledShutdown {
		return nil
	}
	c.session.phase.Store(int32(PhaseStopping))
	if _, err := beating.ask(ctx, c, c.pulse()); err != nil {
		return err
	}
	c.awaitOthers(ctx)
	return nil
}

// whileQuorumRuns returns a context that also ends when so many voters are known to be down that no change can be made.
func (c *Cluster) whileQuorumRuns(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for rounds := 0; pause(ctx, ctx, backoff(rounds)); rounds++ {
			all, electorate, down := c.survey(ctx, surveyTimeout), voters(c.quorum.raft), 0
			for _, voter := range electorate {
				if s := all.of(nodeOf(voter.ID)); peer.IsAbsent(s.err) || s.status != nil && s.Server != voter.ID {
					down++
				}
			}
			if len(electorate)-down <= len(electorate)/2 {
				cancel(errNoQuorum)
			}
		}
	})
	return ctx, func() {
		cancel(nil)
		watching.Wait()
	}
}

// abdicate passes the raft lead on, if this broker has it. If that fails, the others elect a leader once it is gone.
func (c *Cluster) abdicate(ctx context.Context) {
	if c.liveLeader() != c.self.ID {
		return
	}
	all := c.survey(ctx, surveyTimeout)
	_ = c.submit(ctx, false, func(*office) error {
		var heir *raft.Server
		var longest uint64
		for _, voter := range voters(c.quorum.raft) {
			s := all.of(nodeOf(voter.ID))
			if s.status != nil && s.Server == voter.ID && !s.Leaving && s.LastIndex > longest {
				heir, longest = &voter, s.LastIndex
			}
		}
		if heir == nil {
			return nil
		}
		return c.quorum.raft.LeadershipTransferToServer(heir.ID, heir.Address).Error()
	})
}

// awaitOthers gives each active broker a moment to come as far in the log as this one.
func (c *Cluster) awaitOthers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	index := c.machine.applied.Load()
	var waiting sync.WaitGroup
	for _, b := range c.Image().Brokers {
		if b.ID != c.self.ID && b.Active() {
			waiting.Go(func() {
				_, _ = peer.Call[uint64, none](ctx, c.roster.peers, b.ID, b.ClusterAddr, catchUpMethod, &index)
			})
		}
	}
	waiting.Wait()
}

func (c *Cluster) serveCatchUp(ctx context.Context, _ int32, index *uint64) (*none, error) {
	ctx, cancel := context.WithTimeout(ctx, farewellTimeout)
	defer cancel()
	return &none{}, c.machine.awaitIndex(ctx, *index)
}

// takeLeave has this broker fenced. Failing that, the controller finds it dead.
func (c *Cluster) takeLeave() {
	if c.lone() || c.life.Err() != nil {
		return
	}
	c.session.leaving.Store(true)
	c.session.phase.Store(int32(PhaseStopped))
	ctx, expire := context.WithTimeout(c.life, farewellTimeout)
	defer expire()
	ctx, cancel := c.whileQuorumRuns(ctx)
	defer cancel()
	_, _ = beating.ask(ctx, c, c.pulse())
}

// MarkClean records that every log has been synced, so that the next start may
// be trusted to have lost nothing. No election asks that of a lone broker.
func (c *Cluster) MarkClean() error {
	if c.lone() {
		return nil
	}
	return datadir.WriteFile(c.cleanStopPath(), []byte(strconv.FormatInt(c.Epoch(), 10)+"\n"))
}

// cleanEpoch returns zero if no clean stop is on record.
func (c *Cluster) cleanEpoch() int64 {
	text, _ := os.ReadFile(c.cleanStopPath())
	epoch, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return epoch
}

func (c *Cluster) cleanStopPath() string { return filepath.Join(c.dir.MetadataPath(), cleanStopName) }
