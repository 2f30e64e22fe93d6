package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const autoCreateTimeout = 2 * time.Second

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
	if validateOnly {
		return planCreation(c.Image(), topics, datadir.NewID)
	}
	return c.createTopics(ctx, &creation{Topics: topics})
}

type creation struct {
	Topics []NewTopic `json:"topics"`
	Exempt bool       `json:"exempt,omitempty"` // from the ceilings on all topics together
}

func (c *Cluster) createTopics(ctx context.Context, request *creation) []Result {
	outcomes, err := creatingTopics.ask(ctx, c, request)
	return c.resultsOf(refsOf(request.Topics), outcomes, err)
}

var creatingTopics = &operation[creation, []topicOutcome]{
	method: "create_topics",
	run: func(o *office, request *creation) (*[]topicOutcome, error) {
		topics := slices.Clone(request.Topics)
		for i := range topics {
			topics[i].exempt = request.Exempt
		}
		return o.changeTopics(planCreation(o.image(), topics, datadir.NewID), false, topicCreated)
	},
}

// DeleteTopics deletes topics. It works on a full disk, being the way to free one.
func (c *Cluster) DeleteTopics(ctx context.Context, refs []TopicRef) []Result {
	outcomes, err := deletingTopics.ask(ctx, c, &refs)
	return c.resultsOf(refs, outcomes, err)
}

var deletingTopics = &operation[[]TopicRef, []topicOutcome]{
	method: "delete_topics",
	run: func(o *office, refs *[]TopicRef) (*[]topicOutcome, error) {
		return o.changeTopics(planDeletion(o.image(), *refs), true, func(t *Topic) record {
			return record{TopicDeleted: (*storedID)(&t.ID)}
		})
	},
}

// topicOutcome is a Result on its way from the controller.
type topicOutcome struct {
	Ref     TopicRef     `json:"ref"`
	Topic   *topicRecord `json:"topic,omitempty"`
	Refusal refusal      `json:"refusal,omitempty"`
}

// changeTopics stores one record for each topic that was accepted.
func (o *office) changeTopics(results []Result, essential bool, recordOf func(*Topic) record) (*[]topicOutcome, error) {
	decisions := make([]decision, len(results))
	for i, r := range results {
		if decisions[i].err = r.Err; r.Err == nil {
			decisions[i].record = new(recordOf(r.Topic))
		}
	}
	refusals, err := o.carryOut(decisions, essential)
	if err != nil {
		return nil, err
	}
	outcomes := make([]topicOutcome, len(results))
	for i, r := range results {
		if outcomes[i] = (topicOutcome{Ref: r.Ref, Refusal: refusals[i]}); refusals[i] == nil {
			outcomes[i].Topic = topicCreated(r.Topic).TopicCreated
		}
	}
	return &outcomes, nil
}

func (c *Cluster) resultsOf(refs []TopicRef, outcomes *[]topicOutcome, err error) []Result {
	asked := refuseAll(refs, err)
	if err != nil {
		return asked
	}
	results := make([]Result, len(*outcomes))
	for i, outcome := range *outcomes {
		results[i] = Result{Ref: outcome.Ref, Err: errorOf(outcome.Refusal)}
		if len(asked) == len(results) {
			results[i].Ref = asked[i].Ref // JSON mends a name that is not UTF-8
		}
		if t := outcome.Topic; t != nil {
			results[i].Topic = &Topic{
				Name: t.Name, ID: t.ID, Overrides: t.Overrides,
				Config: c.Image().Settings.Topic(t.Overrides), Partitions: t.Partitions.expand(),
			}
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
	// The client asks again, and meanwhile other requests for metadata must not wait for a quorum.
	if !c.lone() {
		if c.leader() == nobody {
			return
		}
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, autoCreateTimeout)
		defer cancel()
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
	topic := NewTopic{Name: name, Partitions: partitions, ReplicationFactor: replicas, Configs: map[string]*string{}}
	for key, value := range overrides {
		topic.Configs[key] = &value
	}
	err := c.createTopics(ctx, &creation{Topics: []NewTopic{topic}, Exempt: true})[0].Err
	if err != nil && errcode.Of(err) != errcode.TopicAlreadyExists {
		return nil, err
	}
	return c.Image().Find(Named(name))
}
