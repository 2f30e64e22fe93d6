package kafkaapi

// DescribeConfigs, versions 1-4. From 3 each setting has a type and, on request,
// documentation.
//
// Penstock describes topics and brokers, but not loggers, groups or client
// metrics. Broker settings are all read-only, and those with no meaning here are left out.

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxRepeatedResources bounds how far a request can multiply its answer by
// asking again for a resource, which it may do for other keys.
const maxRepeatedResources = 100

var (
	errTooManyRepeats = errcode.New(errcode.InvalidRequest, "the request repeats too many resources")
	errResourceType   = errcode.New(errcode.InvalidRequest, "only topics and brokers have settings")
	errOtherBroker    = errcode.New(errcode.InvalidRequest, "a broker resource must be empty or this broker's id")
)

type describedConfigs = []kmsg.DescribeConfigsResponseResourceConfig

// configDescriber answers the resources of one request.
type configDescriber struct {
	request  *kmsg.DescribeConfigsRequest
	settings *config.Broker
	image    *cluster.Image
	// alike lets topics with the same overrides share a description. Tools ask for all topics at once.
	alike map[string]describedConfigs
}

func (s *Server) describeConfigs(_ *caller, request *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	type resourceKey struct {
		kind kmsg.ConfigResourceType
		name string
	}
	describer := configDescriber{request, s.broker.Settings, s.broker.Cluster.Image(), map[string]describedConfigs{}}
	seen := make(map[resourceKey]bool)

	response := kmsg.NewPtrDescribeConfigsResponse()
	for i, resource := range request.Resources {
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: resource.ResourceType, ResourceName: resource.ResourceName}
		key, err := resourceKey{resource.ResourceType, resource.ResourceName}, errTooManyRepeats
		if repeats := i - len(seen); !seen[key] || repeats < maxRepeatedResources {
			answer.Configs, err = describer.describe(&resource)
		}
		seen[key] = true
		answer.ErrorCode, answer.ErrorMessage = int16(errcode.Of(err)), errcode.MessageOf(err)
		response.Resources = append(response.Resources, answer)
	}
	return response
}

func (d *configDescriber) describe(resource *kmsg.DescribeConfigsRequestResource) (describedConfigs, error) {
	switch {
	case resource.ResourceType == kmsg.ConfigResourceTypeTopic:
		return d.topic(resource.ResourceName, resource.ConfigNames)
	case resource.ResourceType != kmsg.ConfigResourceTypeBroker:
		return nil, errResourceType
	case resource.ResourceName == "":
		return nil, nil // the defaults set on the running cluster, of which there are none
	case resource.ResourceName != strconv.Itoa(int(d.settings.NodeID)):
		return nil, errOtherBroker
	}
	return d.encode(d.settings.Describe(resource.ConfigNames)), nil
}

func (d *configDescriber) topic(name string, keys []string) (describedConfigs, error) {
	if err := cluster.CheckTopicName(name); err != nil {
		return nil, err
	}
	t, err := d.image.Find(cluster.Named(name))
	if err != nil {
		return nil, err
	}
	likeness := fmt.Sprintf("%q %q", t.Overrides, keys)
	if _, ok := d.alike[likeness]; !ok {
		d.alike[likeness] = d.encode(d.settings.DescribeTopic(t.Overrides, keys))
	}
	return d.alike[likeness], nil
}

func (d *configDescriber) encode(entries []config.Entry) describedConfigs {
	configs := make(describedConfigs, len(entries))
	for i, e := range entries {
		c := &configs[i]
		c.Name, c.Value, c.ReadOnly = e.Name, e.Value, e.ReadOnly
		c.Source, c.ConfigType = kmsg.ConfigSource(e.Source), kmsg.ConfigType(e.Type)
		if d.request.IncludeDocumentation {
			c.Documentation = new(e.Doc)
		}
		if !d.request.IncludeSynonyms {
			continue
		}
		for _, s := range e.Synonyms {
			c.ConfigSynonyms = append(c.ConfigSynonyms, kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{
				Name: s.Name, Value: new(s.Value), Source: kmsg.ConfigSource(s.Source),
			})
		}
	}
	return configs
}
