package kafkaapi

import (
	"bytes"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// topicIDVersion is where Produce and Fetch begin to name topics by id.
const topicIDVersion = 13

var errUnknownTopicID = errcode.New(errcode.UnknownTopicID, "no topic has this id")

// topicResolver looks up the topics of a flat partition list, once for each run
// of partitions that share one.
type topicResolver struct {
	broker *broker.Broker
	byID   bool

	resolved bool
	topic    *broker.Topic // nil if unknown
	// owned names the topic as the request did, without aliasing the frame.
	owned kafka.Topic
}

func (r *topicResolver) resolve(named *kafka.Topic) {
	if r.resolved && named.ID == r.owned.ID && bytes.Equal(named.Name, r.owned.Name) {
		return
	}
	r.resolved, r.owned = true, kafka.Topic{ID: named.ID}
	if r.byID {
		r.topic = r.broker.TopicByID(named.ID)
	} else if r.topic = r.broker.TopicByName(named.Name); r.topic != nil {
		r.owned.Name = r.topic.NameBytes
	} else {
		r.owned.Name = bytes.Clone(named.Name)
	}
}

// id returns that of the last topic, or zero if it is unknown.
func (r *topicResolver) id() (id cluster.TopicID) {
	if r.topic != nil {
		id = r.topic.ID
	}
	return id
}

// need checks a right on the last topic. An unknown id has no name to check, and is refused as unknown.
func (r *topicResolver) need(caller *broker.Caller, op auth.Operation, permit *broker.Permit) error {
	switch {
	case r.topic != nil:
		return caller.NeedOnTopic(op, r.topic.Name, permit)
	case r.byID || caller.Unrestricted():
		return nil
	default:
		return caller.NeedOnTopic(op, string(r.owned.Name), permit)
	}
}

// unknownID returns an error if the last topic was named by an id that no topic has.
func (r *topicResolver) unknownID() error {
	if r.topic == nil && r.byID {
		return errUnknownTopicID
	}
	return nil
}
