package kafkaapi

// ListConfigResources, versions 0-1. Version 0 lists only client metrics
// subscriptions; at 1 the client picks the types, and none means all.
//
// Penstock has no subscriptions and no loggers to list.

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var listedResourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeGroupConfig, kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeTopic,
}

func (s *Server) listConfigResources(from *caller, request *kmsg.ListConfigResourcesRequest) *kmsg.ListConfigResourcesResponse {
	response := kmsg.NewPtrListConfigResourcesResponse()
	unknown := func(kind int8) bool { return !slices.Contains(listedResourceTypes, kmsg.ConfigResourceType(kind)) }
	if denial := from.Need(auth.DescribeConfigs, auth.Cluster); denial != nil {
		response.ErrorCode = int16(errcode.Of(denial))
	} else if slices.ContainsFunc(request.ResourceTypes, unknown) {
		response.ErrorCode = int16(errcode.UnsupportedVersion)
	}
	if request.Version == 0 || response.ErrorCode != 0 {
		return response
	}
	image := s.broker.Cluster.Image()
	for _, kind := range listedResourceTypes {
		if len(request.ResourceTypes) > 0 && !slices.Contains(request.ResourceTypes, int8(kind)) {
			continue
		}
		var names []string
		switch kind {
		case kmsg.ConfigResourceTypeGroupConfig:
			names = slices.Sorted(image.GroupsWithOverrides())
		case kmsg.ConfigResourceTypeBroker:
			for _, b := range image.Brokers {
				names = append(names, strconv.Itoa(int(b.ID)))
			}
		case kmsg.ConfigResourceTypeTopic:
			for _, t := range image.SortedTopics() {
				names = append(names, t.Name)
			}
		}
		for _, name := range names {
			response.ConfigResources = append(response.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
		}
	}
	return response
}
