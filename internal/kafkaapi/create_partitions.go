package kafkaapi

// CreatePartitions, versions 0-3.
//
// Unlike Kafka, Penstock has a ceiling on all partitions together, and does not
// let an internal topic grow, which would part groups from their offsets.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) createPartitions(from *caller, request *kmsg.CreatePartitionsRequest) *kmsg.CreatePartitionsResponse {
	growths := make([]cluster.Growth, len(request.Topics))
	for i, t := range request.Topics {
		growths[i] = cluster.Growth{Topic: t.Topic, Count: t.Count}
		if t.Assignment != nil {
			growths[i].Replicas = make([][]int32, len(t.Assignment))
		}
		for j, a := range t.Assignment {
			growths[i].Replicas[j] = a.Replicas
		}
	}
	ctx, cancel := from.within(request.TimeoutMillis)
	defer cancel()

	response, answered := kmsg.NewPtrCreatePartitionsResponse(), make(map[string]bool)
	from.mutations.Strict = request.Version >= 3
	for i, err := range from.CreatePartitions(ctx, growths, request.ValidateOnly, &from.mutations) {
		if name := growths[i].Topic; !answered[name] {
			answered[name] = true
			response.Topics = append(response.Topics, kmsg.CreatePartitionsResponseTopic{
				Topic: name, ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err),
			})
		}
	}
	return response
}
