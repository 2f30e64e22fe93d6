//go:build conformance

package conformance

import (
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
)

// rights are what a user is given before it tries every API. The topic t, the
// group g and the transactional id x exist; t-missing, g-missing and x-missing
// do not, and no rule but a wildcard covers the topic hidden.
var rights = [][]string{
	{},
	{"allow Describe topic t*", "allow Describe group g*", "allow Describe transactional_id x*", "allow Describe cluster"},
	{"allow All topic t*", "allow All group g*", "allow All transactional_id x*", "allow All cluster"},
	{"allow Read topic t*"},
	{"allow Write topic t"},
	{"allow Create topic t*", "allow Delete group g*"},
	{"allow Delete topic t*", "allow IdempotentWrite cluster"},
	{"allow Alter topic t*", "allow Create cluster"},
	{"allow DescribeConfigs topic t*", "allow DescribeConfigs group g*", "allow DescribeConfigs cluster"},
	{"allow AlterConfigs topic t*", "allow AlterConfigs group g*", "allow AlterConfigs cluster"},
	{"allow Alter cluster"},
	{"allow ClusterAction cluster"},
	{"allow Read group g*"},
	{"allow Write transactional_id x*"},
	{"allow All group g*", "allow All transactional_id x*"},
	{"allow All group g*", "allow All transactional_id x*", "allow Describe topic t*"},
	{"allow Read group g", "allow Write transactional_id x", "allow Read topic t", "allow Write topic t"},
	{"allow All topic *", "allow All group *", "allow All transactional_id *", "deny All topic t*", "deny Read group g", "deny Write transactional_id x"},
	{"allow All topic t*", "allow All group g*", "allow All transactional_id x*", "deny Describe topic t*", "deny Describe group g*", "deny Describe transactional_id x*"},
	{"allow Write topic t", "deny Write topic *"},
}

// everyVersionBelow is how many of rights are tried in every version, and not in one that the seed picks.
const everyVersionBelow = 2

func denialScenarios() (scenarios []scenario) {
	for i, rules := range rights {
		name := strings.NewReplacer("allow ", "", "*", "+").Replace(strings.Join(rules, ", "))
		scenarios = append(scenarios, scenario{name: "every API with the rights (" + name + ")", guarded: true, run: func(s session) {
			u, attempts := s.user("u"), s.attempts()
			u.grant(rules...)
			untried := maps.Clone(s.ranges)
			for _, a := range attempts {
				key := kmsg.Key(a.request.Key())
				delete(untried, key)
				all := s.ranges[key]
				s.since(key, a.since)
				if i >= everyVersionBelow {
					u.allowing(a.may).do(a.request)
				} else {
					for range s.versions(key) {
						u.allowing(a.may).do(a.request)
					}
				}
				s.ranges[key] = all
			}
			for _, key := range slices.Sorted(maps.Keys(untried)) {
				if key != kmsg.SASLHandshake && key != kmsg.SASLAuthenticate {
					s.fail("%s is advertised, and no attempt asks who may use it", key.Name())
				}
			}
		}})
	}
	return scenarios
}

// attempt is a request that is worth sending from a version on, and a listed difference that it may show.
type attempt struct {
	request kmsg.Request
	since   int16
	may     *difference
}

func each(requests ...kmsg.Request) (attempts []attempt) {
	for _, request := range requests {
		attempts = append(attempts, attempt{request: request})
	}
	return attempts
}

// attempts sets up what the requests name. Those that destroy something come last.
func (s session) attempts() []attempt {
	t, hidden := s.topic("t", 1), s.topic("hidden", 1)
	missing := topic{name: s.name("t-missing"), id: s.missingTopic().id}
	s.setUp(t.produce(0, s.plain("a")))
	return slices.Concat(s.logAttempts(t, missing), s.groupAttempts(t, hidden, missing), s.transactionAttempts(t, hidden, missing),
		s.clusterAttempts(t), s.topicAttempts(t, hidden, missing))
}

func (s session) logAttempts(topics ...topic) (attempts []attempt) {
	for _, t := range topics {
		attempts = append(attempts, each(
			t.produce(0, s.plain("b")), t.fetch(0, 0), t.listOffsets(0, latest), t.endOfEpoch(0, -1, 0), t.describeProducers(0), t.deleteRecords(0, 0),
		)...)
	}
	return append(attempts,
		attempt{request: with(topics[0].fetch(0, 0), func(r *kmsg.FetchRequest) { r.ReplicaID = 77 }), may: claimedReplica},
		attempt{request: with(topics[0].fetch(0, 0), func(r *kmsg.FetchRequest) { r.ReplicaState.ID = 77 }), since: 15, may: claimedReplica},
		attempt{request: topics[0].produce(7, s.plain("c"))})
}

func (s session) groupAttempts(t, hidden, missing topic) []attempt {
	group, absent := s.name("g"), s.name("g-missing")
	s.setUp(t.commit(group, 0, 1))
	s.setUp(hidden.commit(group, 0, 1))
	stranger := s.member(group, "a")
	stranger.id, stranger.generation = "stranger", 1

	// One group of each kind has a member, whose assignment names a topic.
	modern := s.consumerGroup("g-modern")
	s.setUp(s.consumer(modern, "reader", t).full())
	joining := func(topics ...topic) *kmsg.ConsumerGroupHeartbeatRequest {
		return with(s.consumer(modern, "stranger", topics...).full(), func(r *kmsg.ConsumerGroupHeartbeatRequest) { r.MemberEpoch = 5 })
	}
	return each(
		findCoordinator(groupKey, group, s.name("other")), stranger.joinRequest(), stranger.syncRequest(), stranger.heartbeat(), stranger.leave(),
		t.commit(group, 0, 2), missing.commit(group, 0, 2), t.offsets(group, 0), missing.offsets(group, 0), allOffsets(group), allOffsets(absent),
		with(describeGroups(group, absent, s.name("other")), func(r *kmsg.DescribeGroupsRequest) { r.IncludeAuthorizedOperations = true }),
		with(describeConsumerGroups(modern, absent), func(r *kmsg.ConsumerGroupDescribeRequest) { r.IncludeAuthorizedOperations = true }),
		joining(t), joining(missing), joining(), &kmsg.ListGroupsRequest{},
		describeConfigs(groupResource, group, "consumer.session.timeout.ms"), alterIncrementally(groupResource, group, "consumer.session.timeout.ms=50000"),
		t.deleteOffsets(group, 0), missing.deleteOffsets(group, 0), deleteGroups(group, absent, s.name("other")),
	)
}

func (s session) transactionAttempts(t, hidden, missing topic) []attempt {
	open := s.aside().transactionalProducer("x")
	for _, added := range []topic{t, hidden} {
		if answer := s.aside().at(3).do(open.addPartitions(added, 0)); !succeeded(answer) {
			s.fail("open a transaction: %v", errorCodes(answer))
		}
	}
	// What gets past the ACLs is then refused for its producer id, so the versions may be mixed.
	impostor, group := producer{name: open.name, id: 1 << 40}, s.name("g")
	unnamed := t.produce(0, build(batch.Options{Idempotent: true, Transactional: true, ProducerID: impostor.id}, s.records("d")))
	return each(
		findCoordinator(transactionKey, open.name, s.name("other")), initProducerID(nil), initProducerID(new(s.name("x-new"))),
		describeTransactions(open.name, s.name("x-missing"), s.name("other")), kmsg.NewPtrListTransactionsRequest(),
		impostor.addPartitions(t, 0), impostor.addPartitions(missing, 0), impostor.addOffsets(group),
		with(impostor.addPartitions(t, 0), func(r *kmsg.AddPartitionsToTxnRequest) {
			r.Topics = append(r.Topics, impostor.addPartitions(hidden, 0).Topics...)
		}),
		impostor.commitOffset(group, t, 0, 1), impostor.commitOffset(group, missing, 0, 1), impostor.produce(t, 0, 0, s.records("e")), unnamed,
		impostor.end(true), impostor.marker(missing, 0, false, 0),
	)
}

func (s session) clusterAttempts(t topic) []attempt {
	other := s.name("other")
	dry := func(r *kmsg.IncrementalAlterConfigsRequest) { r.ValidateOnly = true }
	return each(
		apiVersions("conformance", "1.0"), &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: true, EndpointType: 1},
		describeQuorum("__cluster_metadata", 0), &kmsg.UnregisterBrokerRequest{BrokerID: 77},
		&kmsg.DescribeLogDirsRequest{Topics: []kmsg.DescribeLogDirsRequestTopic{{Topic: other, Partitions: []int32{0}}}},
		t.elect(preferredElection, 0), t.reassign(0, nil), t.listReassignments(0),
		describeConfigs(kmsg.ConfigResourceTypeBroker, "1", "log.cleaner.backoff.ms"), &kmsg.ListConfigResourcesRequest{ResourceTypes: []int8{int8(kmsg.ConfigResourceTypeTopic)}},
		with(alterIncrementally(kmsg.ConfigResourceTypeBroker, "", "log.retention.ms=1000000"), dry),
		s.rules("User:"+other, "allow Read topic other"), describeACLs(everyRuleOf("User:"+other)), deleteACLs(everyRuleOf("User:"+other)),
		upsertUsers(credential(other, scram256, password)), describeUsers(other), describeUsers(), deleteCredentials(other, 1),
		with(alterQuotas(quotaOf("user="+other, rate("producer_byte_rate", 1))), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }),
		describeQuotas("user="+other, true),
	)
}

func (s session) topicAttempts(t, hidden, missing topic) []attempt {
	byID := []kmsg.MetadataRequestTopic{{TopicID: t.id}, {TopicID: hidden.id}, {TopicID: missing.id}}
	doomed := s.topic("t-doomed", 1)
	return slices.Concat(
		[]attempt{
			{request: withOperations(metadata(t.name, hidden.name, missing.name, s.name("t no spaces"))), since: 4},
			{request: withOperations(&kmsg.MetadataRequest{Topics: byID}), since: 12},
		},
		each(
			withOperations(&kmsg.MetadataRequest{}), describeTopicPartitions(2000),
			// One at a time, since Kafka has the denied topics in no order.
			describeTopicPartitions(10, t.name), describeTopicPartitions(10, hidden.name), describeTopicPartitions(10, missing.name),
			t.describeConfigs("retention.ms"), missing.describeConfigs("retention.ms"), t.alter("retention.ms=-1"), missing.alter("retention.ms=-1"),
			alterConfigs(t.name, "retention.ms=-1"), alterConfigs(missing.name, "retention.ms=-1"), createPartitions(t.name, 2), createPartitions(missing.name, 2),
			createTopics(newTopic(s.name("t-new"), 1), newTopic(t.name, 1), newTopic(s.name("other"), 1)), deleteTopics(doomed.name, missing.name),
		),
		[]attempt{
			{request: &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.DeleteTopicsRequestTopic{{TopicID: t.id}, {TopicID: missing.id}}}, since: 6},
			{request: with(metadata(s.name("t-auto")), func(r *kmsg.MetadataRequest) { r.AllowAutoTopicCreation = true }), may: promptCreation},
		},
	)
}
