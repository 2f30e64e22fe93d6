package remote

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Values are settings by name. In a change, an empty value deletes the setting.
type Values map[string]string

// TopicSettings returns the named settings of every topic. It leaves out those that are empty.
func (o *Operator) TopicSettings(ctx context.Context, topics []Topic, names ...string) (map[string]Values, error) {
	all := make(map[string]Values)
	for some := range slices.Chunk(topics, itemsPerRequest) {
		var resources []kmsg.DescribeConfigsRequestResource
		for _, t := range some {
			resources = append(resources, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: t.Name, ConfigNames: names})
		}
		described, err := describeSettings(ctx, o.through, resources...)
		if err != nil {
			return nil, err
		}
		maps.Copy(all, described)
	}
	return all, nil
}

// BrokerSettings returns the named settings in force on a broker.
func (o *Operator) BrokerSettings(ctx context.Context, broker int32, names ...string) (Values, error) {
	id := strconv.Itoa(int(broker))
	described, err := describeSettings(ctx, o.cluster.client.Broker(int(broker)),
		kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: id, ConfigNames: names})
	return described[id], err
}

// ClusterSettings returns those of the named settings that were set for all brokers of the running cluster.
func (o *Operator) ClusterSettings(ctx context.Context, names ...string) (Values, error) {
	described, err := describeSettings(ctx, o.through, kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeBroker, ConfigNames: names})
	return described[""], err
}

func describeSettings(ctx context.Context, at kmsg.Requestor, resources ...kmsg.DescribeConfigsRequestResource) (map[string]Values, error) {
	response, err := (&kmsg.DescribeConfigsRequest{Resources: resources}).RequestWith(ctx, at)
	if err != nil {
		return nil, err
	}
	described := make(map[string]Values)
	for _, r := range response.Resources {
		err = cmp.Or(err, unlessDeleted(r.ResourceName, r.ErrorCode, r.ErrorMessage))
		described[r.ResourceName] = Values{}
		for _, c := range r.Configs {
			if c.Value != nil && *c.Value != "" {
				described[r.ResourceName][c.Name] = *c.Value
			}
		}
	}
	return described, err
}

func unlessDeleted(resource string, code int16, message *string) error {
	if errcode.Code(code) == errcode.UnknownTopicOrPartition {
		return nil
	}
	return about("the settings of "+cmp.Or(resource, "all brokers"), refusal(code, message))
}

// topicsPerChange keeps a request within 2 MiB even if each topic sets two values of the greatest length.
const topicsPerChange = 30

// AlterTopics changes the settings of topics, and passes over those that have been deleted.
func (o *Operator) AlterTopics(ctx context.Context, changes map[string]Values) error {
	for names := range slices.Chunk(slices.Sorted(maps.Keys(changes)), topicsPerChange) {
		var resources []kmsg.IncrementalAlterConfigsRequestResource
		for _, name := range names {
			resources = append(resources, changes[name].change(kmsg.ConfigResourceTypeTopic, name))
		}
		if err := o.alter(ctx, resources...); err != nil {
			return err
		}
	}
	return nil
}

// AlterCluster changes settings for all brokers.
func (o *Operator) AlterCluster(ctx context.Context, changes Values) error {
	return o.alter(ctx, changes.change(kmsg.ConfigResourceTypeBroker, ""))
}

func (v Values) change(kind kmsg.ConfigResourceType, resource string) kmsg.IncrementalAlterConfigsRequestResource {
	r := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kind, ResourceName: resource}
	for name, value := range v {
		edit := kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete}
		if value != "" {
			edit.Op, edit.Value = kmsg.IncrementalAlterConfigOpSet, &value
		}
		r.Configs = append(r.Configs, edit)
	}
	return r
}

func (o *Operator) alter(ctx context.Context, resources ...kmsg.IncrementalAlterConfigsRequestResource) error {
	response, err := (&kmsg.IncrementalAlterConfigsRequest{Resources: resources}).RequestWith(ctx, o.through)
	if err != nil {
		return err
	}
	for _, r := range response.Resources {
		err = cmp.Or(err, unlessDeleted(r.ResourceName, r.ErrorCode, r.ErrorMessage))
	}
	return err
}
