package compat

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// description is one fact a line. The first word of a line is its kind.
type description []string

func (d *description) add(format string, args ...any) { *d = append(*d, fmt.Sprintf(format, args...)) }

// describe returns all that clients can learn of what the broker stores, but for what a start changes.
func (b *broker) describe() description {
	var d description
	b.describeTopics(&d)
	b.describeGroups(&d)
	b.describeSecurity(&d)
	for id, x := range try(b.admin.DescribeTransactions(fixture.Context(b.t))).or(b.t) {
		fixture.Must(b.t, "describe "+id, x.Err)
		d.add("transaction %s: %s, producer %d/%d, timeout %d, partitions %v", id, x.State, x.ProducerID, x.ProducerEpoch, x.TimeoutMillis, x.Topics.Sorted())
	}
	for _, resource := range []string{"", "1"} {
		b.describeSettings(&d, kmsg.ConfigResourceTypeBroker, resource)
	}
	for _, group := range []string{"early", "late"} {
		b.describeSettings(&d, kmsg.ConfigResourceTypeGroupConfig, group)
	}
	slices.Sort(d)
	return d
}

func (b *broker) describeSettings(d *description, kind kmsg.ConfigResourceType, resource string) {
	described := ask[*kmsg.DescribeConfigsResponse](b, &kmsg.DescribeConfigsRequest{
		Resources: []kmsg.DescribeConfigsRequestResource{{ResourceType: kind, ResourceName: resource}},
	}).Resources[0]
	b.wantSuccess("describe the settings of "+resource, described.ErrorCode)
	for _, c := range described.Configs {
		if c.Source != kmsg.ConfigSourceDefaultConfig && c.Source != kmsg.ConfigSourceStaticBrokerConfig {
			d.add("setting of %v %q: %s=%s, source %d", kind, resource, c.Name, *c.Value, c.Source)
		}
	}
}

func (b *broker) describeTopics(d *description) {
	t, ctx := b.t, fixture.Context(b.t)
	metadata := try(b.admin.Metadata(ctx)).or(t)
	d.add("cluster %s", metadata.Cluster)
	for name, topic := range metadata.Topics {
		fixture.Must(t, "describe "+name, topic.Err)
		if d.add("topic %s: id %v, %d partitions", name, topic.ID, len(topic.Partitions)); topic.IsInternal {
			continue
		}
		b.describeSettings(d, kmsg.ConfigResourceTypeTopic, name)
		stable, byTime := try(b.admin.ListCommittedOffsets(ctx, name)).or(t), try(b.admin.ListOffsetsAfterMilli(ctx, firstTimestamp+6500, name)).or(t)
		for index, partition := range topic.Partitions {
			stored := try(fixture.Fetch(ctx, b.Process, name, index)).or(t)
			d.add("partition %s-%d: replicas %v, offsets %d to %d, stable to %d", name, index, partition.Replicas, stored.StartOffset, stored.EndOffset, stable[name][index].Offset)
			for _, r := range stored.Records {
				d.add("committed %s-%d@%02d", name, index, r.Offset)
			}
		}
		if name == "records" {
			d.add("search of records-0 by time: offset %d", byTime[name][0].Offset)
		}
		records := fixture.ReadAll(t, b.Process, name)
		if name == abortsTopic {
			d.add("count of records in %s: %d", name, len(records))
			records = nil
		}
		for _, r := range records {
			d.add("record %s-%d@%02d: time %d, epoch %d, producer %d/%d, codec %d, key %s, value %s, headers %q", name, r.Partition, r.Offset,
				r.Timestamp.UnixMilli(), r.LeaderEpoch, r.ProducerID, r.ProducerEpoch, r.Attrs.CompressionType(), brief(r.Key), brief(r.Value), r.Headers)
		}
		try(b.admin.DescribeProducers(ctx, kadm.TopicsSet{name: nil})).or(t).EachProducer(func(p kadm.DescribedProducer) {
			d.add("producer %d/%d of %s-%d: sequence %d, open from %d", p.ProducerID, p.ProducerEpoch, name, p.Partition, p.LastSequence, p.CurrentTxnStartOffset)
		})
	}
}

func brief(data []byte) string {
	switch {
	case data == nil:
		return "null"
	case len(data) > 40:
		return fmt.Sprintf("%d bytes with SHA-256 %.8x", len(data), sha256.Sum256(data))
	}
	return fmt.Sprintf("%q", data)
}

func (b *broker) describeGroups(d *description) {
	t, ctx := b.t, fixture.Context(b.t)
	for name, listed := range try(b.admin.ListGroups(ctx)).or(t) {
		d.add("group %s: %q, %s", name, listed.ProtocolType, listed.State)
		for _, o := range try(b.admin.FetchOffsets(ctx, name)).or(t).Sorted() {
			d.add("offset of %s in %s-%d: %d, epoch %d, %q, error %v", name, o.Topic, o.Partition, o.At, o.LeaderEpoch, o.Metadata, o.Err)
		}
	}
	classic := ask[*kmsg.DescribeGroupsResponse](b, &kmsg.DescribeGroupsRequest{Groups: []string{"classic"}}).Groups[0]
	for _, m := range classic.Members {
		d.add("member of classic: %s, instance %s, %s, metadata %x, assignment %x", m.MemberID, *m.InstanceID, classic.Protocol, m.ProtocolMetadata, m.MemberAssignment)
	}
	for _, m := range try(b.admin.DescribeConsumerGroups(ctx, "modern")).or(t)["modern"].Members {
		d.add("member of modern: %s, epoch %d, topics %v, assignment %v", m.MemberID, m.MemberEpoch, m.SubscribedTopics, m.Assignment.Sorted())
	}
}

func (b *broker) describeSecurity(d *description) {
	t, ctx := b.t, fixture.Context(b.t)
	for name, user := range try(b.admin.DescribeUserSCRAMs(ctx)).or(t) {
		for _, credential := range user.CredInfos {
			d.add("user %s: %v, %d iterations", name, credential.Mechanism, credential.Iterations)
		}
	}
	for _, resource := range ask[*kmsg.DescribeACLsResponse](b, &kmsg.DescribeACLsRequest{
		ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny, Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}).Resources {
		for _, acl := range resource.ACLs {
			d.add("acl on %v %v %s: %v %v to %s from %s", resource.ResourcePatternType, resource.ResourceType, resource.ResourceName, acl.PermissionType, acl.Operation, acl.Principal, acl.Host)
		}
	}
	for _, quota := range try(b.admin.DescribeClientQuotas(ctx, false, nil)).or(t) {
		var parts []string
		for _, part := range quota.Entity {
			parts = append(parts, part.String())
		}
		slices.Sort(parts)
		for _, value := range quota.Values {
			d.add("quota of %v: %s=%v", parts, value.Key, value.Value)
		}
	}
}

// differences compares only the kinds of fact that want has, so that a later describe may add others.
func (d description) differences(want description) (lines []string) {
	kindOf := func(line string) string { return strings.Fields(line)[0] }
	kinds, surplus := map[string]bool{}, map[string]int{}
	for _, line := range want {
		kinds[kindOf(line)] = true
		surplus[line]--
	}
	for _, line := range d {
		if kinds[kindOf(line)] {
			surplus[line]++
		}
	}
	for _, line := range slices.Sorted(maps.Keys(surplus)) {
		if surplus[line] != 0 {
			lines = append(lines, fmt.Sprintf("%+d %s", surplus[line], line))
		}
	}
	return lines
}
