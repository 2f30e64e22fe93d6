package client

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/client/internal/assign"
)

// Reset says where a consumer goes when it has no position, or one that is outside the log.
type Reset int8

const (
	// ResetEarliest goes to the oldest record.
	ResetEarliest Reset = iota
	// ResetLatest goes to the end, and so reads only what is written later.
	ResetLatest
	// ResetNone has Poll fail with [ErrOffsetOutOfRange] until the partition is given a position with Seek.
	ResetNone
)

// An Assignor shares a group's partitions among its members.
type Assignor string

// The assignors. They are Kafka's, so a group may also have Kafka clients in it.
const (
	// Range gives each member a run of every topic, so that partitions with the same number stay together.
	Range Assignor = assign.Range
	// RoundRobin deals out the partitions of all topics in turn.
	RoundRobin Assignor = assign.RoundRobin
	// CooperativeSticky moves as few partitions as balance allows. If it is a
	// member's only assignor, the member reads on from the others during a rebalance.
	CooperativeSticky Assignor = assign.CooperativeSticky
)

// ConsumerConfig says what a [Consumer] reads, and how.
type ConsumerConfig struct {
	// Topics are read in full, or with a Group shared among its members. A
	// topic that does not exist yet is waited for.
	Topics []string
	// Partitions are read in place of Topics, without joining a group. More can be added with Assign.
	Partitions []TopicPartition
	// Group is where offsets are committed, and where reading resumes from.
	Group string

	// Reset applies where there is no committed offset, and where retention has overtaken the consumer.
	Reset Reset
	// ReadCommitted hides the records of aborted transactions, and waits for open ones to end.
	ReadCommitted bool
	// MaxPollRecords limits what one Poll returns. The default is 1,000.
	MaxPollRecords int
	// PrefetchBytes is how far each broker may send ahead of Poll. The default is 4 MiB.
	PrefetchBytes int

	// ManualCommit leaves all commits to the program. Otherwise a record is
	// committed once a later call of Poll or Close has shown it to be dealt
	// with: every CommitInterval (5 s by default), on losing its partition in a rebalance, and on Close.
	ManualCommit   bool
	CommitInterval time.Duration

	// The rest concerns members of a group: consumers with both Topics and Group.

	// Assignors are those that the member accepts, best first. The default is
	// Range and CooperativeSticky, as in Kafka's Java client.
	Assignors []Assignor
	// InstanceID makes the member static: if it is back under the same id
	// within SessionTimeout, it gets its partitions again without a rebalance.
	InstanceID string
	// SessionTimeout is how long the group keeps a member that it does not hear from. The default is 45 s.
	SessionTimeout time.Duration
	// HeartbeatInterval is also how soon a member learns of a rebalance. The
	// default is 1 s, or a third of SessionTimeout if that is less.
	HeartbeatInterval time.Duration
	// MaxPollInterval is how long the program may go without calling Poll before
	// the member leaves the group, until the next Poll. The default is 5 minutes.
	MaxPollInterval time.Duration

	// OnAssigned is told of partitions before any of their records are returned,
	// and may Seek in them. OnRevoked is told before partitions are given up,
	// and may still commit. OnLost is told when the group has already given
	// them to others. All three run inside Poll or Close, and may call any other method.
	OnAssigned, OnRevoked, OnLost func(ctx context.Context, partitions []TopicPartition)
}

func (c *ConsumerConfig) complete() error {
	c.Topics = slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	if c.Assignors = slices.Clone(c.Assignors); len(c.Assignors) == 0 {
		c.Assignors = []Assignor{Range, CooperativeSticky}
	}
	for _, assignor := range c.Assignors {
		if !assign.Known(string(assignor)) {
			return fmt.Errorf("the assignor %q is none of %s, %s and %s", assignor, Range, RoundRobin, CooperativeSticky)
		}
	}
	const maxPrefetchBytes = 1 << 30
	err := errors.Join(
		setDefault("MaxPollRecords", &c.MaxPollRecords, 1000),
		setDefault("PrefetchBytes", &c.PrefetchBytes, 4<<20),
		setDefault("CommitInterval", &c.CommitInterval, 5*time.Second),
		setDefault("SessionTimeout", &c.SessionTimeout, 45*time.Second),
		setDefault("HeartbeatInterval", &c.HeartbeatInterval, min(time.Second, c.SessionTimeout/3)),
		setDefault("MaxPollInterval", &c.MaxPollInterval, 5*time.Minute),
	)
	c.PrefetchBytes = min(c.PrefetchBytes, maxPrefetchBytes)
	switch {
	case err != nil:
		return err
	case len(c.Topics) > 0 && len(c.Partitions) > 0:
		return errors.New("a consumer takes Topics or Partitions, not both")
	case c.Reset < ResetEarliest || c.Reset > ResetNone:
		return fmt.Errorf("the value %d of Reset is none of ResetEarliest, ResetLatest and ResetNone", c.Reset)
	case c.HeartbeatInterval <= 0 || c.HeartbeatInterval >= c.SessionTimeout:
		return fmt.Errorf("a HeartbeatInterval of %v does not fit the SessionTimeout of %v", c.HeartbeatInterval, c.SessionTimeout)
	case !c.joins() && (c.InstanceID != "" || c.OnAssigned != nil || c.OnRevoked != nil || c.OnLost != nil):
		return errors.New("an InstanceID or a rebalance callback needs both Topics and Group")
	}
	return nil
}

func (c *ConsumerConfig) joins() bool { return c.Group != "" && len(c.Topics) > 0 }

func (c *ConsumerConfig) commitsItself() bool { return c.Group != "" && !c.ManualCommit }
