package kafkaapi

// DeleteTopics, versions 1-6. From 3 a broker that forbids deletion has its own
// error code, from 5 errors carry a message, and from 6 a topic may be named by id.
//
// Unlike Kafka, Penstock does not let a client delete an internal topic.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) deleteTopics(from *caller, request *kmsg.DeleteTopicsRequest) *kmsg.DeleteTopicsResponse {
	var refs []cluster.TopicRef
	for _, name := range request.TopicNames {
		refs = append(refs, cluster.Named(name))
	}
	for _, t := range request.Topics {
		refs = append(refs, topicRef(t.Topic, t.TopicID))
	}
	ctx, cancel := from.within(request.TimeoutMillis)
	defer cancel()

	response := kmsg.NewPtrDeleteTopicsResponse()
	from.mutations.Strict = request.Version >= 5
	for _, result := range from.DeleteTopics(ctx, refs, &from.mutations) {
		code := errcode.Of(result.Err)
		if code == errcode.TopicDeletionDisabled && request.Version < 3 {
			code = errcode.InvalidRequest
		}
		answer := kmsg.DeleteTopicsResponseTopic{TopicID: result.Ref.ID, ErrorCode: int16(code), ErrorMessage: errcode.MessageOf(result.Err)}
		if t := result.Topic; t != nil {
			answer.Topic, answer.TopicID = &t.Name, t.ID
		} else if result.Ref.ByName {
			answer.Topic = new(result.Ref.Name)
		}
		response.Topics = append(response.Topics, answer)
	}
	return response
}
