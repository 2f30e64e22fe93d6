package cluster

import "github.com/penstock-broker/penstock/internal/errcode"

var (
	errDeletionDisabled = errcode.New(errcode.TopicDeletionDisabled, "delete.topic.enable is false")
	errAmbiguousRef     = errcode.New(errcode.InvalidRequest, "give either a topic's name or its id")
	errInternalTopic    = errcode.New(errcode.InvalidRequest, "the broker keeps its own state in this topic")
)

// planDeletion decides which topics to delete. As in Kafka, one that the request names twice is kept.
func planDeletion(im *Image, refs []TopicRef) []Result {
	if !im.Settings.DeleteTopics {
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
	return refuseAliases(results)
}

// refuseAliases gives one refusal for a topic that was named once by name and once by id.
func refuseAliases(results []Result) []Result {
	merged, first := results[:0], make(map[*Topic]int)
	for _, r := range results {
		if i, seen := first[r.Topic]; seen {
			merged[i] = Result{Ref: TopicRef{Name: r.Topic.Name, ByName: true, ID: r.Topic.ID}, Err: errRepeated}
			continue
		}
		if r.Topic != nil {
			first[r.Topic] = len(merged)
		}
		merged = append(merged, r)
	}
	return merged
}
