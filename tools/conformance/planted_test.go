package conformance

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

func startInProcess(t *testing.T) *cluster {
	t.Helper()
	c, err := discover(t.Context(), brokertest.StartPenstock(t, nil).KafkaAddr)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// tour meets each kind of value that is masked.
func tour(s session) {
	for key, r := range s.ranges {
		s.ranges[key] = versionRange{r.max, r.max}
	}
	t, other := s.topic("t", 1), s.topic("other", 1, "message.timestamp.type=LogAppendTime")
	s.do(metadata(t.name, other.name))
	first, _ := s.idempotentProducer(), s.idempotentProducer()
	s.do(t.produce(0, first.batch(0, s.records("k=v"))))
	s.do(other.produce(0, s.plain("a")))
	s.do(t.fetch(0, 0))
	s.do(createTopics(newTopic(t.name, 1)))
	s.do(t.describeConfigs("retention.ms"))

	m := s.member(s.name("g"), "a")
	m.id = ask[*kmsg.JoinGroupResponse](m.s, m.joinRequest()).MemberID
	m.s.do(m.joinRequest())
}

func in[Response kmsg.Response](edit func(Response)) func(kmsg.Response) {
	return func(response kmsg.Response) {
		if typed, ok := response.(Response); ok {
			edit(typed)
		}
	}
}

func inBatch(edit func(batch.Batch) []byte) func(kmsg.Response) {
	return in(func(r *kmsg.FetchResponse) { p := &r.Topics[0].Partitions[0]; p.RecordBatches = edit(p.RecordBatches) })
}

func inHeader(edit func(*kmsg.RecordBatch)) func(kmsg.Response) {
	return inBatch(func(b batch.Batch) []byte { return forge(b, edit) })
}

// Two Penstocks differ in their ids, ports and clocks, as Penstock and Kafka do.
func TestPlantedDifferencesAreCaught(t *testing.T) {
	tampered, honest := startInProcess(t), startInProcess(t)
	tampered.shared = true // so that each run has fresh names
	run := func(tamper func(kmsg.Response), play func(session)) string {
		tampered.tamper = tamper
		return strings.Join(newComparison(tampered, honest, 7).run(t.Context(), scenario{name: "tour", run: play}), "\n")
	}
	if report := run(nil, tour); report != "" {
		t.Fatalf("with nothing planted:\n%s", report)
	}

	for want, tamper := range map[string]func(kmsg.Response){
		"BaseOffset: Penstock 1, Kafka 0":                  in(func(r *kmsg.ProduceResponse) { r.Topics[0].Partitions[0].BaseOffset++ }),
		"ErrorCode: Penstock CORRUPT_MESSAGE, Kafka NONE":  in(func(r *kmsg.ProduceResponse) { r.Topics[0].Partitions[0].ErrorCode = 2 }),
		"LogAppendTime: Penstock 5, Kafka <now>":           in(func(r *kmsg.ProduceResponse) { r.Topics[0].Partitions[0].LogAppendTime = 5 }),
		"Topics[other]: Penstock absent":                   in(func(r *kmsg.MetadataResponse) { r.Topics = r.Topics[:1] }),
		"Topics[t again 1]":                                in(func(r *kmsg.MetadataResponse) { r.Topics = append(r.Topics, r.Topics[0]) }),
		"TopicID: Penstock <other id 1>, Kafka <t id 1>":   in(func(r *kmsg.MetadataResponse) { r.Topics[0].TopicID = r.Topics[1].TopicID }),
		"Leader: Penstock 9, Kafka <broker>":               in(func(r *kmsg.MetadataResponse) { r.Topics[0].Partitions[0].Leader = 9 }),
		"Port: Penstock 1, Kafka <its port>":               in(func(r *kmsg.MetadataResponse) { r.Brokers[0].Port = 1 }),
		`Rack: Penstock "", Kafka null`:                    in(func(r *kmsg.MetadataResponse) { r.Brokers[0].Rack = new("") }),
		"Metadata.Tag3: Penstock":                          in(func(r *kmsg.MetadataResponse) { r.UnknownTags.Set(3, []byte{1}) }),
		"Penstock <producer 1>, Kafka <producer 2>":        in(func(r *kmsg.InitProducerIDResponse) { r.ProducerID = 5 }),
		"ErrorMessage: Penstock <no text>, Kafka <text>":   in(func(r *kmsg.CreateTopicsResponse) { r.Topics[0].ErrorMessage = nil }),
		"ErrorMessage: Penstock <text>, Kafka <no text>":   in(func(r *kmsg.DescribeConfigsResponse) { r.Resources[0].ErrorMessage = new("fine") }),
		"LeaderID: Penstock <member 1>, Kafka <member a 1": in(func(r *kmsg.JoinGroupResponse) { r.LeaderID = strings.ToUpper(r.LeaderID) }),
		"RecordBatches: Penstock null":                     inBatch(func(batch.Batch) []byte { return nil }),
		"Intact: Penstock false":                           inBatch(func(b batch.Batch) []byte { b[17]++; return b }),
		"ProducerID: Penstock <producer 2>":                inHeader(func(h *kmsg.RecordBatch) { h.ProducerID++ }),
		`Records[0].Value: Penstock "w", Kafka "v"`:        inHeader(func(h *kmsg.RecordBatch) { h.Records[len(h.Records)-2]++ }),
		"AbortedTransactions: Penstock [": in(func(r *kmsg.FetchResponse) {
			r.Topics[0].Partitions[0].AbortedTransactions = make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, 1)
		}),
	} {
		report := run(tamper, tour)
		for _, part := range []string{want, "seed 7", "\nrequest:  {", "\nPenstock: {", "\nKafka:    {"} {
			if !strings.Contains(report, part) {
				t.Errorf("the report lacks %q:\n%s", part, report)
			}
		}
	}

	for want, play := range map[string]func(session){
		"Penstock connection closed": func(s session) {
			request := metadata()
			if s.cluster == tampered {
				s.connect(s.cluster.home()).write([]byte{0, 0, 0, 0})
			}
			s.send(request).receive()
		},
		"the runs parted": func(s session) {
			if s.cluster == tampered {
				s.do(metadata())
			}
		},
		"did not occur: " + promptCreation.when: func(s session) { s.expecting(promptCreation).do(metadata()) },
	} {
		if report := run(nil, play); !strings.Contains(report, want) {
			t.Errorf("the report lacks %q:\n%s", want, report)
		}
	}
}

func TestAListedDifferenceExcusesOnlyItsOwnLinesInItsOwnSteps(t *testing.T) {
	const line = "Metadata.Topics[t].ErrorCode: Penstock NONE, Kafka UNKNOWN_TOPIC_OR_PARTITION"
	if explain(line, promptCreation) != promptCreation {
		t.Error("not explained where it is expected")
	}
	if explain(line, nil) != nil || explain(line, zeroTimeout) != nil {
		t.Error("explained where it is not expected")
	}
	if explain("Metadata.Topics[t].IsInternal: Penstock true, Kafka false", promptCreation) != nil {
		t.Error("another field is explained")
	}
}

func TestASeedRepeatsItsRequestsAndGapsAreReported(t *testing.T) {
	a, b := startInProcess(t), startInProcess(t)
	c := newComparison(a, b, 7)
	sc := scenario{name: "versions", run: func(s session) {
		for range 5 {
			s.do(describeGroups(s.name("g")))
		}
	}}
	titles := func(c *comparison) (all []string) {
		steps := make(chan step, maxStepsAhead)
		c.play(t.Context(), sc, a, steps)
		for s := range steps {
			all = append(all, s.title())
		}
		return all
	}
	first := titles(c)
	if again, other := titles(newComparison(a, b, 7)), titles(newComparison(a, b, 8)); !slices.Equal(first, again) || slices.Equal(first, other) {
		t.Errorf("seed 7 gave %q and then %q, and seed 8 gave %q", first, again, other)
	}

	c.run(t.Context(), sc)
	gaps := strings.Join(c.gaps([]*difference{zeroTimeout}), "\n")
	for version := range a.ranges[kmsg.DescribeGroups].max + 1 {
		if title := fmt.Sprint("DescribeGroups v", version); slices.Contains(first, title) == strings.Contains(gaps, title+" ") {
			t.Errorf("%q were sent, and the gaps are wrong about %s:\n%s", first, title, gaps)
		}
	}
	if !strings.Contains(gaps, zeroTimeout.when) {
		t.Errorf("the gaps lack the difference that did not occur:\n%s", gaps)
	}
}

func TestRangesMustBeKafkasOrOmitted(t *testing.T) {
	penstock := map[kmsg.Key]versionRange{kmsg.Produce: {0, 9}, kmsg.Fetch: {4, 9}, kmsg.ListOffsets: {1, 2}, kmsg.Heartbeat: {0, 1}}
	kafka := map[kmsg.Key]versionRange{kmsg.Produce: {0, 9}, kmsg.Fetch: {4, 10}, kmsg.Metadata: {0, 1}, kmsg.JoinGroup: {0, 1}, kmsg.Heartbeat: {0, 1}}
	got := rangeProblems(penstock, kafka, []omission{{keys: []kmsg.Key{kmsg.JoinGroup, kmsg.Heartbeat}}})
	want := []string{
		"Fetch (1) is advertised in versions 4-9, and by Kafka in 4-10",
		"ListOffsets (2) is advertised, and not by Kafka",
		"Metadata (3) is not advertised, and no reason is listed",
		"Heartbeat (12) is listed as left out, and is no difference",
	}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestRequestsAreRoutedByWhatTheyName(t *testing.T) {
	subject, p := topic{name: "t"}, producer{name: "p"}
	leader, groupCoordinator, transactionCoordinator := destination{"t", 2, false}, destination{"g", groupKey, true}, destination{"p", transactionKey, true}
	for want, requests := range map[destination][]kmsg.Request{
		leader: {
			p.produce(subject, 2, 0, nil), subject.fetch(2, 0), subject.listOffsets(2, latest), subject.endOfEpoch(2, 0, 0),
			subject.deleteRecords(2, 0), subject.describeProducers(2, 3), p.marker(subject, 2, true, 0),
		},
		groupCoordinator: {
			(&member{group: "g"}).joinRequest(), subject.commit("g", 0, 0), allOffsets("g"), describeGroups("g"), deleteGroups("g"),
			describeConsumerGroups("g"), p.commitOffset("g", subject, 0, 0),
		},
		transactionCoordinator: {p.resume(), p.addPartitions(subject, 0), p.addOffsets("g"), p.end(true), describeTransactions("p")},
		{}:                     {metadata("t"), createTopics(newTopic("t", 1))},
	} {
		for _, request := range requests {
			if got, _ := destinationOf(request); got != want {
				t.Errorf("%T goes to %+v, want %+v", request, got, want)
			}
		}
	}
}
