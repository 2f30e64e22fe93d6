package kafkaapi

// AlterConfigs, versions 0-2, replaces all the overrides of each resource.
// IncrementalAlterConfigs, versions 0-1, changes only the settings that it names.
// A broker's own settings are changed through that broker, which is where clients send them.
//
// Kafka stores a broker setting of any name, for plug-ins to read; Penstock refuses
// one that it does not know, and any that it would refuse at start. It also keeps its internal topics compacted.

import (
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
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
	for i, err := range s.alterSettings(from, alterations, request.ValidateOnly) {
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
	for i, err := range s.alterSettings(from, alterations, request.ValidateOnly) {
		response.Resources = append(response.Resources, kmsg.IncrementalAlterConfigsResponseResource{
			ResourceType: request.Resources[i].ResourceType, ResourceName: request.Resources[i].ResourceName,
			ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err),
		})
	}
	return response
}

func (s *Server) alterSettings(from *caller, alterations []cluster.Alteration, validateOnly bool) []error {
	ctx, cancel := from.within(controllerTimeoutMillis)
	defer cancel()
	return broker.WhereAllowed(alterations, func(a *cluster.Alteration) error {
		if err := from.needOnSettings(auth.AlterConfigs, a.Resource); err != nil {
			return err
		}
		if a.Scope == config.ScopeBroker && a.Name != "" && a.Name != strconv.Itoa(int(s.broker.Settings.NodeID)) {
			return errOtherBroker
		}
		return nil
	}, func(allowed []cluster.Alteration) []error {
		return s.broker.Cluster.AlterSettings(ctx, allowed, validateOnly)
	})
}

// needOnSettings checks a right on whatever has the settings. Anything but a topic or a group belongs to the cluster.
func (c *caller) needOnSettings(op auth.Operation, r cluster.Resource) error {
	switch r.Scope {
	case config.ScopeTopic:
		return c.Need(op, auth.Topic(r.Name))
	case config.ScopeGroup:
		return c.Need(op, auth.Group(r.Name))
	default:
		return c.Need(op, auth.Cluster)
	}
}

func resourceOf(kind kmsg.ConfigResourceType, name string) cluster.Resource {
	return cluster.Resource{Scope: config.Scope(kind), Name: name}
}
