//go:build conformance

package conformance

import (
	"math"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type quotaChange = kmsg.AlterClientQuotasRequestEntryOp

// unreachable is a rate for defaults, which bind the other scenarios too.
const unreachable = 1e12

// quotaOf reads an entity such as "user=ann client-id", where a type alone is its default.
func quotaOf(entity string, changes ...quotaChange) kmsg.AlterClientQuotasRequestEntry {
	entry := kmsg.AlterClientQuotasRequestEntry{Ops: changes}
	for part := range strings.FieldsSeq(entity) {
		kind, name := parseSetting(part)
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	return entry
}

func rate(key string, value float64) quotaChange { return quotaChange{Key: key, Value: value} }

func alterQuotas(entries ...kmsg.AlterClientQuotasRequestEntry) *kmsg.AlterClientQuotasRequest {
	return &kmsg.AlterClientQuotasRequest{Entries: entries}
}

// describeQuotas reads a filter as quotaOf does an entity. The name * matches any.
func describeQuotas(filter string, strict bool) *kmsg.DescribeClientQuotasRequest {
	request := &kmsg.DescribeClientQuotasRequest{Strict: strict}
	for _, part := range quotaOf(filter).Entity {
		component := kmsg.DescribeClientQuotasRequestComponent{EntityType: part.Type, Match: part.Name}
		if part.Name == nil {
			component.MatchType = kmsg.QuotasMatchTypeDefault
		} else if *part.Name == "*" {
			component.MatchType, component.Match = kmsg.QuotasMatchTypeAny, nil
		}
		request.Components = append(request.Components, component)
	}
	return request
}

// quotaScenarios are one, because a filter finds the quotas of the whole cluster.
var quotaScenarios = []scenario{{name: "quotas", guarded: true, run: func(s session) {
	s.quotaEntities()
	s.refusedQuotas()
	s.throttling()
}}}

func (s session) quotaEntities() {
	user, client := "user="+s.name("u"), "client-id="+s.name("c")
	var set, removed []kmsg.AlterClientQuotasRequestEntry
	for _, entity := range []string{user, "user", client, "client-id", user + " " + client, user + " client-id", "user " + client, "user client-id"} {
		set = append(set, quotaOf(entity, rate("producer_byte_rate", unreachable), rate("consumer_byte_rate", 2*unreachable)))
		removed = append(removed, quotaOf(entity, quotaChange{Key: "producer_byte_rate", Remove: true}, quotaChange{Key: "consumer_byte_rate", Remove: true}))
	}
	for version := range s.versions(kmsg.AlterClientQuotas) {
		s.do(with(alterQuotas(set...), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
		s.at(version).do(describeQuotas("", false))
		s.do(alterQuotas(set...))
		for _, filter := range []string{"", user, "user", "user=*", client, "client-id=*", user + " client-id", "user=* client-id=*", "user=nobody", "ip=*"} {
			s.at(version).do(describeQuotas(filter, false))
			s.at(version).do(describeQuotas(filter, true))
		}
		s.do(alterQuotas(removed...))
	}
	s.do(alterQuotas(removed[0]))
	for _, entry := range []kmsg.AlterClientQuotasRequestEntry{
		quotaOf(user, rate("request_percentage", 12.5)), quotaOf(user, rate("controller_mutation_rate", 0.5)),
		quotaOf("ip=192.0.2.1", rate("connection_creation_rate", 10)), quotaOf("ip", rate("connection_creation_rate", 1e6)),
	} {
		s.do(alterQuotas(entry))
	}
	s.do(describeQuotas("", false))
	s.do(describeQuotas("ip=*", true))
}

func (s session) refusedQuotas() {
	user, valid := "user="+s.name("refused"), rate("producer_byte_rate", 1000)
	for _, entry := range []kmsg.AlterClientQuotasRequestEntry{
		quotaOf("", valid), quotaOf("user=", valid), quotaOf("client-id=", valid), quotaOf("group=g", valid),
		quotaOf(user+" ip=192.0.2.1", valid), quotaOf("ip=192.0.2.1", valid), quotaOf("ip=192.0.2.1", rate("connection_creation_rate", 1.5)),
		quotaOf(user), quotaOf(user, valid, valid), quotaOf(user, valid, rate("colour", 1)),
		quotaOf(user, rate("connection_creation_rate", 1)), quotaOf(user, rate("request_percentage", 0)),
		quotaOf(user, rate(valid.Key, 0)), quotaOf(user, rate(valid.Key, -1)), quotaOf(user, rate(valid.Key, 1.5)), quotaOf(user, rate(valid.Key, 1e30)),
		quotaOf(user, rate(valid.Key, math.Inf(1))),
	} {
		s.do(with(alterQuotas(entry), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	}
	for _, entry := range []kmsg.AlterClientQuotasRequestEntry{
		quotaOf("ip=localhost", rate("connection_creation_rate", 1)), quotaOf(user+" user=other", valid), quotaOf(user, quotaChange{Key: "colour", Remove: true}),
	} {
		s.expecting(stricterQuotas).do(with(alterQuotas(entry), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	}
	s.do(with(alterQuotas(quotaOf(user, valid), quotaOf(user, valid)), func(r *kmsg.AlterClientQuotasRequest) { r.ValidateOnly = true }))
	s.do(alterQuotas())
	for _, filter := range []string{"group=g", "user=a user=b", "user=a ip=192.0.2.1", "=a"} {
		s.do(describeQuotas(filter, false))
	}
	for _, component := range []kmsg.DescribeClientQuotasRequestComponent{
		{EntityType: "user"}, {EntityType: "user", MatchType: kmsg.QuotasMatchTypeDefault, Match: new("a")},
		{EntityType: "user", MatchType: kmsg.QuotasMatchTypeAny, Match: new("a")}, {EntityType: "user", MatchType: 9},
	} {
		s.do(&kmsg.DescribeClientQuotasRequest{Components: []kmsg.DescribeClientQuotasRequestComponent{component}})
	}
}

// throttling leaves each connection once it is throttled. From these versions on, the answer comes before the delay.
func (s session) throttling() {
	s.since(kmsg.Produce, 6)
	s.since(kmsg.Fetch, 8)
	u, t := s.user("throttled"), s.topic("t", 1)
	u.grant("allow All topic t*")
	user, large := "user="+u.login.user, s.plain(strings.Repeat("x", 35_000))
	s.setUp(alterQuotas(
		quotaOf(user, rate("producer_byte_rate", 1000), rate("consumer_byte_rate", 1000)),
		quotaOf(user+" client-id=favoured", rate("producer_byte_rate", unreachable), rate("consumer_byte_rate", unreachable)),
		quotaOf(user+" client-id=admin", rate("controller_mutation_rate", 0.1)),
	))
	u.as("writer").do(t.produce(0, s.plain("small")))
	u.as("writer").do(t.produce(0, large))
	u.as("another writer").do(t.produce(0, s.plain("small")))
	u.as("favoured").do(t.produce(0, large))
	u.as("favoured").do(t.fetch(0, 0))
	u.as("reader").do(with(t.fetch(0, 0), func(r *kmsg.FetchRequest) { r.MaxBytes = 1 })) // the small batch alone
	u.as("reader").expecting(fetchOverQuota).do(t.fetch(0, 1))

	s.since(kmsg.CreateTopics, 6)
	u.as("admin").do(createTopics(newTopic(s.name("t-many"), 12)))
	u.login.listener = renewing // for a connection that is not being delayed
	u.as("admin").do(createTopics(newTopic(s.name("t-more"), 1)))
}
