package kafkaapi

// AlterConfigs, versions 0-2, replaces all the overrides of each resource.
// IncrementalAlterConfigs, versions 0-1, changes only the settings that it names.
//
// Kafka stores a broker setting of any name, for plug-ins to read; Penstock refuses
// one that it does not know, and any that it would refuse at start. It also keeps its internal topics compacted.

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) alterConfigs(from *caller, request *kmsg.AlterConfigsRequest) *kmsg.AlterConfigsResponse {
	alterations := make([]cluster.Alteration, len(request.Resources))
	for i, r := range request.Resources {
		a := &alterations[i]
		a.Resource, a.Replace = resourceOf(r.ResourceType, r.ResourceName), true
		for _, c := range r.Configs {
			a.Edits = append(a.Edits, config.Edit{Name: c.Name, Op: config.OpSet, Value: c.Value})
		}
	}
	response := kmsg.NewPtrAlterConfigsResponse()
	for i, err := range s.broker.Cluster.AlterSettings(from.ctx, alterations, request.ValidateOnly) {
		response.Resources = append(response.Resources, kmsg.AlterConfigsResponseResource{
			ResourceType: request.Resources[i].ResourceType, ResourceName: request.Resources[i].ResourceName,
			ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}

func (s *Server) incrementalAlterConfigs(from *caller, request *kmsg.IncrementalAlterConfigsRequest) *kmsg.IncrementalAlterConfigsResponse {
	alterations := make([]cluster.Alteration, len(request.Resources))
	for i, r := range request.Resources {
		a := &alterations[i]
		a.Resource = resourceOf(r.ResourceType, r.ResourceName)
		for _, c := range r.Configs {
			a.Edits = append(a.Edits, config.Edit{Name: c.Name, Op: config.Op(c.Op), Value: c.Value})
		}
	}
	response := kmsg.NewPtrIncrementalAlterConfigsResponse()
	for i, err := range s.broker.Cluster.AlterSettings(from.ctx, alterations, request.ValidateOnly) {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: request.Resources[i].ResourceType, ResourceName: request.Resources[i].ResourceName,
			ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}

func resourceOf(kind kmsg.ConfigResourceType, name string) cluster.Resource {
	return cluster.Resource{Scope: config.Scope(kind), Name: name}
}
