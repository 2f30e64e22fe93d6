package kafkaapi

// DescribeCluster, versions 0-2. From 1 the client says whether it expects
// brokers or controllers, and from 2 it may ask for fenced brokers too.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	brokerEndpoint     = 1
	controllerEndpoint = 2
)

func (s *Server) describeCluster(from *caller, request *kmsg.DescribeClusterRequest) *kmsg.DescribeClusterResponse {
	response := kmsg.NewPtrDescribeClusterResponse()
	if err := checkEndpointType(request.EndpointType); err != nil {
		response.ErrorCode, response.ErrorMessage = int16(errcode.Of(err)), errcode.MessageOf(err)
		return response
	}
	image := s.broker.Cluster.Image()
	response.ClusterID, response.ControllerID = image.ClusterID, image.LiveController(s.broker.Cluster.ControllerID())
	for _, b := range image.Brokers {
		at, listens := b.KafkaEndpoint(from.Entrance.Listener)
		if b.Fenced && !request.IncludeFencedBrokers || !listens {
			continue
		}
		listed := kmsg.DescribeClusterResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port, IsFenced: b.Fenced}
		if b.Rack != "" {
			listed.Rack = &b.Rack
		}
		response.Brokers = append(response.Brokers, listed)
	}
	if request.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = clusterOperations(from)
	}
	return response
}

func checkEndpointType(expected int8) error {
	switch expected {
	case brokerEndpoint:
		return nil
	case controllerEndpoint:
		return errcode.New(errcode.MismatchedEndpointType, "this is a broker's port, not a controller's; use it as a bootstrap server")
	default:
		return errcode.New(errcode.UnsupportedEndpointType, "%d is not a type of endpoint", expected)
	}
}
