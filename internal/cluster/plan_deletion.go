package cluster

import (
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var (
	errDeletionDisabled = errcode.New(errcode.TopicDeletionDisabled, "delete.topic.enable is false")
	errAmbiguousRef     = errcode.New(errcode.InvalidRequest, "give either a topic's name or its id")
	errInternalTopic    = errcode.New(errcode.InvalidRequest, "the broker keeps its own state in this topic")
)

// planDeletion decides which topics to delete. As in Kafka, one that the request names twice is kept.
func planDeletion(im *Image, settings *config.Broker, refs []TopicRef) []Result {
	if !settings.DeleteTopics {
		return refuseAll(refs, errDeletionDisabled)
	}
	results := eachOnce(refs, func(i int, repeated bool) (*Topic, error) {
		if hasID := refs[i].ID != (TopicID{}); hasID == refs[i].ByName {
			return nil, errAmbiguousRef
		}
		if repeated {
			return nil, errRepeated
		}
		t, err := im.Find(refs[i])
		if err == nil && IsInternal(t.Name) {
			return nil, errInternalTopic
		}
		return t, err
	})
	// A topic may also have been named once by name and once by id.
	first := make(map[*Topic]int)
	for i, r := range results {
		if j, seen := first[r.Topic]; seen {
			results[i] = Result{Ref: r.Ref, Err: errRepeated}
			results[j] = Result{Ref: results[j].Ref, Err: errRepeated}
		} else if r.Topic != nil {
			first[r.Topic] = i
		}
	}
	return results
}
