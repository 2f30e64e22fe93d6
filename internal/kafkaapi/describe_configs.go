package kafkaapi

// DescribeConfigs, versions 1-4. From 3 each setting has a type and, on request,
// documentation.
//
// Penstock describes topics, brokers and groups, but not loggers or client metrics.
// It leaves out the broker and group settings of features that it does not have.

import (
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// maxRepeatedResources bounds how far a request can multiply its answer by
	// asking again for a resource, which it may do for other keys.
	maxRepeatedResources = 100
	// maxDescribedGroups does the same for groups, which need not exist. Each takes about 500 bytes.
	maxDescribedGroups = 50_000
)

var (
	errTooManyRepeats = errcode.New(errcode.InvalidRequest, "the request repeats too many resources")
	errTooManyGroups  = errcode.New(errcode.InvalidRequest, "one request may describe at most %d groups", maxDescribedGroups)
	errOtherBroker    = errcode.New(errcode.InvalidRequest, "a broker resource must be empty or this broker's id; ask each broker about its own settings")
)

type describedConfigs = []kmsg.DescribeConfigsResponseResourceConfig

// configDescriber answers the resources of one request.
type configDescriber struct {
	request *kmsg.DescribeConfigsRequest
	image   *cluster.Image
	// alike lets topics or groups with the same overrides share a description. Tools ask for all topics at once.
	alike      map[string]describedConfigs
	groupCount int
}

func (s *Server) describeConfigs(from *caller, request *kmsg.DescribeConfigsRequest) *kmsg.DescribeConfigsResponse {
	describer := configDescriber{request: request, image: s.broker.Cluster.Image(), alike: map[string]describedConfigs{}}
	seen := make(map[cluster.Resource]bool)

	response := kmsg.NewPtrDescribeConfigsResponse()
	for i, resource := range request.Resources {
		answer := kmsg.DescribeConfigsResponseResource{ResourceType: resource.ResourceType, ResourceName: resource.ResourceName}
		key, err := resourceOf(resource.ResourceType, resource.ResourceName), errTooManyRepeats
		if denial := from.needOnSettings(auth.DescribeConfigs, key); denial != nil {
			err = denial
		} else if repeats := i - len(seen); !seen[key] || repeats < maxRepeatedResources {
			answer.Configs, err = describer.describe(key, resource.ConfigNames)
		}
		seen[key] = true
		answer.ErrorCode, answer.ErrorMessage = int16(errcode.Of(err)), errcode.MessageOf(err)
		response.Resources = append(response.Resources, answer)
	}
	return response
}

func (d *configDescriber) describe(resource cluster.Resource, keys []string) (describedConfigs, error) {
	settings := d.image.Settings
	var overrides map[string]string
	var describe func(overrides map[string]string, keys []string) []config.Entry
	switch name := resource.Name; resource.Scope {
	case config.ScopeBroker:
		return d.broker(name, keys)
	case config.ScopeTopic:
		if err := cluster.CheckTopicName(name); err != nil {
			return nil, err
		}
		t, err := d.image.Find(cluster.Named(name))
		if err != nil {
			return nil, err
		}
		overrides, describe = t.Overrides, settings.DescribeTopic
	case config.ScopeGroup:
		if err := cluster.CheckGroupName(name); err != nil {
			return nil, err
		}
		if d.groupCount++; d.groupCount > maxDescribedGroups {
			return nil, errTooManyGroups
		}
		overrides, describe = d.image.GroupOverrides(name), settings.DescribeGroup
	default:
		return nil, cluster.ErrScope
	}
	likeness := fmt.Sprintf("%d %q %q", resource.Scope, overrides, keys)
	if _, ok := d.alike[likeness]; !ok {
		d.alike[likeness] = d.encode(describe(overrides, keys))
	}
	return d.alike[likeness], nil
}

func (d *configDescriber) broker(name string, keys []string) (describedConfigs, error) {
	switch settings := d.image.Settings; name {
	case "":
		return d.encode(settings.DescribeClusterDefaults(keys)), nil
	case strconv.Itoa(int(settings.NodeID)):
		return d.encode(settings.Describe(keys)), nil
	}
	return nil, errOtherBroker
}

func (d *configDescriber) encode(entries []config.Entry) describedConfigs {
	configs := make(describedConfigs, len(entries))
	for i, e := range entries {
		c := &configs[i]
		c.Name, c.Value, c.ReadOnly, c.IsSensitive = e.Name, e.Value, e.ReadOnly, e.Sensitive
		c.Source, c.ConfigType = kmsg.ConfigSource(e.Source), kmsg.ConfigType(e.Type)
		if d.request.IncludeDocumentation {
			c.Documentation = new(e.Doc)
		}
		if !d.request.IncludeSynonyms {
			continue
		}
		for _, s := range e.Synonyms {
			synonym := kmsg.DescribeConfigsResponseResourceConfigConfigSynonym{Name: s.Name, Source: kmsg.ConfigSource(s.Source)}
			if !e.Sensitive {
				synonym.Value = new(s.Value)
			}
			c.ConfigSynonyms = append(c.ConfigSynonyms, synonym)
		}
	}
	return configs
}
