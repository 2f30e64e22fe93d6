package broker

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/internal/quota"
)

// A right is checked before anything is looked up, so a caller without it cannot tell what exists.

var errMutationRate = errcode.New(errcode.ThrottlingQuotaExceeded, "the client is over its controller_mutation_rate")

// Leader is Broker.Leader for a caller with a right on the topic.
func (c *Caller) Leader(op auth.Operation, topic string, index, clientEpoch int32) (*partition.Partition, error) {
	if err := c.Need(op, auth.Topic(topic)); err != nil {
		return nil, err
	}
	return c.broker.Leader(topic, index, clientEpoch)
}

// VisibleTopics returns those that the caller may describe, in order of name.
func (c *Caller) VisibleTopics(image *cluster.Image) []*cluster.Topic {
	return slices.DeleteFunc(image.SortedTopics(), func(t *cluster.Topic) bool { return !c.May(auth.Describe, auth.Topic(t.Name)) })
}

// FindTopics looks up topics for their metadata. With create, it first makes those missing ones that the settings, and the caller's rights and quotas, allow.
func (c *Caller) FindTopics(ctx context.Context, refs []cluster.TopicRef, create bool, gauges *quota.Gauges) (*cluster.Image, []cluster.Result) {
	image, results := c.broker.Cluster.Image(), make([]cluster.Result, len(refs))
	var missing []string
	mutations := Mutations{Gauges: gauges, Strict: true}
	cost := func() int { return int(image.Settings.NumPartitions) }
	for i, ref := range refs {
		r := &results[i]
		if r.Ref = ref; !ref.ByName {
			continue
		}
		r.Err = c.Need(auth.Describe, auth.Topic(ref.Name))
		if r.Err == nil && create && image.Settings.AutoCreateTopics && image.Topic(ref.Name) == nil {
			// Over its quota, a client finds the topic missing and asks again.
			if r.Err = c.needToCreate(ref.Name); r.Err == nil && cluster.CheckTopicName(ref.Name) == nil && mutations.take(cost) == nil {
				missing = append(missing, ref.Name)
			}
		}
	}
	c.broker.autoCreate(ctx, missing)

	image = c.broker.Cluster.Image()
	for i := range results {
		r := &results[i]
		if r.Err == nil && r.Ref.ByName {
			r.Err = cluster.CheckTopicName(r.Ref.Name)
		}
		if r.Err == nil {
			r.Topic, r.Err = image.Find(r.Ref)
		}
		if r.Err == nil && !r.Ref.ByName {
			if r.Err = c.Need(auth.Describe, auth.Topic(r.Topic.Name)); r.Err != nil {
				r.Topic = nil
			}
		}
	}
	return image, results
}

func (c *Caller) needToCreate(topic string) error {
	if c.May(auth.Create, auth.Cluster) {
		return nil
	}
	return c.Need(auth.Create, auth.Topic(topic))
}

// Mutations charges the partitions that one request creates or deletes.
type Mutations struct {
	Gauges *quota.Gauges // nil without quotas
	// Strict refuses a client that is over its quota. Otherwise the client is only held back afterwards.
	Strict bool
	// Delay is how long the client is to wait.
	Delay time.Duration
}

// take calls count only if there is a quota. What would fail anyway counts as 0.
func (m *Mutations) take(count func() int) error {
	if m.Gauges == nil || !m.Gauges[quota.Mutations].Limited() {
		return nil
	}
	gauge, partitions, now := &m.Gauges[quota.Mutations], count(), time.Now()
	if partitions == 0 {
		return nil
	}
	if owed := gauge.Delay(now); m.Strict && owed > 0 {
		m.Delay = owed
		return errMutationRate
	}
	if owed := gauge.Use(float64(partitions), now); !m.Strict {
		m.Delay = owed
	}
	return nil
}

// CreateTopics is Cluster.CreateTopics for a caller.
func (c *Caller) CreateTopics(ctx context.Context, topics []cluster.NewTopic, validateOnly bool, m *Mutations) []cluster.Result {
	return whereAdmitted(topics, func(t *cluster.NewTopic) cluster.TopicRef { return cluster.Named(t.Name) }, func(t *cluster.NewTopic) (r cluster.Result) {
		if r.Err = c.needToCreate(t.Name); r.Err == nil && !validateOnly {
			r.Err = m.take(func() int {
				return partitionCount(c.broker.Cluster.CreateTopics(ctx, []cluster.NewTopic{*t}, true)[0].Topic)
			})
		}
		return r
	}, func(allowed []cluster.NewTopic) []cluster.Result {
		return c.broker.Cluster.CreateTopics(ctx, allowed, validateOnly)
	})
}

// DeleteTopics is Cluster.DeleteTopics for a caller. A refusal has a Topic if the caller may know the name behind an id.
func (c *Caller) DeleteTopics(ctx context.Context, refs []cluster.TopicRef, m *Mutations) []cluster.Result {
	image := c.broker.Cluster.Image()
	return whereAdmitted(refs, func(ref *cluster.TopicRef) cluster.TopicRef { return *ref }, func(ref *cluster.TopicRef) cluster.Result {
		t, missing := image.Find(*ref)
		if c.May(auth.Delete, auth.Cluster) {
			return cluster.Result{Err: m.take(func() int { return partitionCount(t) })}
		}
		name := ref.Name
		if t != nil {
			name = t.Name
		} else if !ref.ByName || c.May(auth.Describe, auth.Topic(name)) && !c.May(auth.Delete, auth.Topic(name)) {
			return cluster.Result{Err: missing} // not passed on: the controller may know of a topic that this broker could not check
		}
		denial := c.Need(auth.Delete, auth.Topic(name))
		if denial == nil && ref.ByName { // Delete implies Describe, unless an ACL denies that
			denial = c.Need(auth.Describe, auth.Topic(name))
		}
		switch {
		case denial == nil:
			return cluster.Result{Err: m.take(func() int { return partitionCount(t) })}
		case ref.ByName || !c.May(auth.Describe, auth.Topic(name)):
			return cluster.Result{Err: denial}
		default:
			return cluster.Result{Topic: t, Err: denial}
		}
	}, func(allowed []cluster.TopicRef) []cluster.Result { return c.broker.Cluster.DeleteTopics(ctx, allowed) })
}

// whereAdmitted passes on the items whose topics judge does not refuse. Its own refusals follow the others' results, one for each topic.
func whereAdmitted[Item any](items []Item, refOf func(*Item) cluster.TopicRef, judge func(*Item) cluster.Result, do func([]Item) []cluster.Result) []cluster.Result {
	var allowed []Item
	var refusals []cluster.Result
	admitted := map[cluster.TopicRef]bool{}
	for i := range items {
		ref := refOf(&items[i])
		if _, judged := admitted[ref]; !judged {
			verdict := judge(&items[i])
			if admitted[ref], verdict.Ref = verdict.Err == nil, ref; verdict.Err != nil {
				refusals = append(refusals, verdict)
			}
		}
		if admitted[ref] {
			allowed = append(allowed, items[i])
		}
	}
	if len(allowed) == 0 {
		return refusals
	}
	return append(do(allowed), refusals...)
}

func partitionCount(t *cluster.Topic) int {
	if t == nil {
		return 0
	}
	return len(t.Partitions)
}

// CreatePartitions is Cluster.CreatePartitions for a caller.
func (c *Caller) CreatePartitions(ctx context.Context, growths []cluster.Growth, validateOnly bool, m *Mutations) []error {
	return WhereAllowed(growths, func(g *cluster.Growth) error {
		if err := c.Need(auth.Alter, auth.Topic(g.Topic)); err != nil || validateOnly {
			return err
		}
		return m.take(func() int {
			if c.broker.Cluster.CreatePartitions(ctx, []cluster.Growth{*g}, true)[0] != nil {
				return 0
			}
			return max(int(g.Count)-partitionCount(c.broker.Cluster.Image().Topic(g.Topic)), 0)
		})
	}, func(allowed []cluster.Growth) []error {
		return c.broker.Cluster.CreatePartitions(ctx, allowed, validateOnly)
	})
}

// NewProducerID returns an id for an idempotent producer that may write to some topic.
func (c *Caller) NewProducerID(ctx context.Context) (int64, error) {
	if !c.identity.MayOnSome(c.acls(), auth.Write, auth.TypeTopic) {
		if err := c.Need(auth.IdempotentWrite, auth.Cluster); err != nil {
			return -1, err
		}
	}
	id, err := c.broker.Cluster.NextProducerID(ctx)
	if err != nil {
		return -1, errcode.New(errcode.CoordinatorLoadInProgress, "no producer id can be given out for now: %v", err) // the code that clients retry
	}
	return id, nil
}
