package cluster

import (
	"context"
	"slices"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// Result is the answer about one topic of a request. Results come in the order
// of the request, and a topic that it repeats has only one.
type Result struct {
	Ref   TopicRef // as the request gave it
	Topic *Topic   // the topic created or deleted; nil with an error
	Err   error
}

// TopicRef names a topic by one of its name and its id.
type TopicRef struct {
	Name   string
	ByName bool
	ID     TopicID
}

// Named refers to a topic by name.
func Named(name string) TopicRef { return TopicRef{Name: name, ByName: true} }

// Find returns the topic that ref names, going by the id if it has one.
func (im *Image) Find(ref TopicRef) (*Topic, error) {
	if ref.ID != (TopicID{}) {
		if t := im.TopicByID(ref.ID); t != nil {
			return t, nil
		}
		return nil, errUnknownID
	}
	if t := im.Topic(ref.Name); t != nil {
		return t, nil
	}
	return nil, errUnknownName
}

var (
	errUnknownID   = errcode.New(errcode.UnknownTopicID, "no topic has this id")
	errUnknownName = errcode.New(errcode.UnknownTopicOrPartition, "no topic has this name")
)

// IsInternal reports whether name is one of the topics that Kafka keeps for the broker's own state.
func IsInternal(name string) bool {
	return name == "__consumer_offsets" || name == "__transaction_state" || name == "__share_group_state"
}

// CreateTopics creates those of the topics that are valid. With validateOnly
// it gives the same answers and changes nothing.
func (c *Cluster) CreateTopics(ctx context.Context, topics []NewTopic, validateOnly bool) []Result {
	plan := func(im *Image) []Result { return planCreation(im, topics, datadir.NewID) }
	if validateOnly {
		return plan(c.Image())
	}
	return c.changeTopics(ctx, refsOf(topics), false, plan, topicCreated)
}

// DeleteTopics deletes topics. It works on a full disk, being the way to free one.
func (c *Cluster) DeleteTopics(ctx context.Context, refs []TopicRef) []Result {
	plan := func(im *Image) []Result { return planDeletion(im, refs) }
	return c.changeTopics(ctx, refs, true, plan, func(t *Topic) record {
		return record{TopicDeleted: (*storedID)(&t.ID)}
	})
}

// changeTopics stores one record for each topic that plan accepts.
func (c *Cluster) changeTopics(ctx context.Context, refs []TopicRef, essential bool,
	plan func(*Image) []Result, recordOf func(*Topic) record,
) []Result {
	var results []Result
	done := c.propose(ctx, change{essential: essential, decide: func(im *Image) (records []record) {
		results = plan(im)
		for _, r := range results {
			if r.Err == nil {
				records = append(records, recordOf(r.Topic))
			}
		}
		return records
	}})
	if !done.decided {
		return refuseAll(refs, done.err)
	}
	accepted := 0
	for i, r := range results {
		if r.Err != nil {
			continue
		}
		if accepted++; accepted > done.committed {
			results[i] = Result{Ref: r.Ref, Err: done.err}
		}
	}
	return results
}

func refuseAll(refs []TopicRef, err error) []Result {
	return eachOnce(refs, func(int, bool) (*Topic, error) { return nil, err })
}

// eachOnce calls decide for the first mention of each topic.
func eachOnce(refs []TopicRef, decide func(i int, repeated bool) (*Topic, error)) []Result {
	mentions := make(map[TopicRef]int)
	for _, ref := range refs {
		mentions[ref]++
	}
	results := make([]Result, 0, len(mentions))
	for i, ref := range refs {
		if count := mentions[ref]; count > 0 {
			delete(mentions, ref)
			t, err := decide(i, count > 1)
			results = append(results, Result{Ref: ref, Topic: t, Err: err})
		}
	}
	return results
}

// AutoCreate creates topics with the broker's defaults, if its settings allow
// that. It passes over names that are taken, illegal or internal, and any
// beyond what one request may create. The caller learns the outcome from the
// next Image; since no client is told why a creation failed, that is logged.
func (c *Cluster) AutoCreate(ctx context.Context, names ...string) {
	image := c.Image()
	if !image.Settings.AutoCreateTopics {
		return
	}
	most := max(1, maxPartitionsPerRequest/int(image.Settings.NumPartitions))
	var topics []NewTopic
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if len(topics) < most && image.Topic(name) == nil && !IsInternal(name) && CheckTopicName(name) == nil {
			topics = append(topics, NewTopic{Name: name, Partitions: UseDefault, ReplicationFactor: UseDefault})
		}
	}
	if len(topics) == 0 {
		return
	}
	for _, r := range c.CreateTopics(ctx, topics, false) {
		if r.Err != nil && errcode.Of(r.Err) != errcode.TopicAlreadyExists && ctx.Err() == nil {
			c.logger.Warn("cannot auto-create topic", "topic", r.Ref.Name, "error", r.Err)
		}
	}
}

// EnsureInternalTopic returns one of the broker's own topics, creating it if
// need be. The ceilings on what clients create do not hold it back.
func (c *Cluster) EnsureInternalTopic(ctx context.Context, name string, partitions int32, replicas int16, overrides map[string]string) (*Topic, error) {
	if t := c.Image().Topic(name); t != nil {
		return t, nil
	}
	topic := NewTopic{Name: name, Partitions: partitions, ReplicationFactor: replicas, Configs: map[string]*string{}, exempt: true}
	for key, value := range overrides {
		topic.Configs[key] = &value
	}
	err := c.CreateTopics(ctx, []NewTopic{topic}, false)[0].Err
	if err != nil && errcode.Of(err) != errcode.TopicAlreadyExists {
		return nil, err
	}
	return c.Image().Find(Named(name))
}
