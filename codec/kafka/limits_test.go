package kafka

import (
	"errors"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestUnsupportedVersionsAreRefused(t *testing.T) {
	zeros := make([]byte, 100)
	for _, err := range []error{
		new(ProduceRequest).Decode(zeros, ProduceMinVersion-1), new(ProduceRequest).Decode(zeros, ProduceMaxVersion+1),
		new(FetchRequest).Decode(zeros, FetchMinVersion-1), new(FetchRequest).Decode(zeros, FetchMaxVersion+1),
	} {
		if err == nil || !strings.Contains(err.Error(), "outside the supported") {
			t.Errorf("got %v", err)
		}
	}
}

func TestCountsAndNamesAreCapped(t *testing.T) {
	for _, c := range []struct {
		topics, partitionsEach, nameBytes int
		want                              error
	}{
		{topics: MaxPartitions, partitionsEach: 1},
		{topics: MaxPartitions + 1, want: errTooMany},
		{topics: 1, partitionsEach: MaxPartitions + 1, want: errTooMany},
		{topics: 2, partitionsEach: MaxPartitions/2 + 1, want: errTooMany},
		{topics: 1, nameBytes: maxTopicNameBytes},
		{topics: 1, nameBytes: maxTopicNameBytes + 1, want: errLongName},
	} {
		produce, fetch, forget := kmsg.ProduceRequest{Version: 9}, kmsg.FetchRequest{Version: 9}, kmsg.FetchRequest{Version: 9}
		name := strings.Repeat("t", c.nameBytes)
		for range c.topics {
			produce.Topics = append(produce.Topics, kmsg.ProduceRequestTopic{Topic: name, Partitions: make([]kmsg.ProduceRequestTopicPartition, c.partitionsEach)})
			fetch.Topics = append(fetch.Topics, kmsg.FetchRequestTopic{Topic: name, Partitions: make([]kmsg.FetchRequestTopicPartition, c.partitionsEach)})
			forget.ForgottenTopics = append(forget.ForgottenTopics, kmsg.FetchRequestForgottenTopic{Topic: name, Partitions: make([]int32, c.partitionsEach)})
		}
		for i, err := range []error{
			new(ProduceRequest).Decode(produce.AppendTo(nil), 9),
			new(FetchRequest).Decode(fetch.AppendTo(nil), 9),
			new(FetchRequest).Decode(forget.AppendTo(nil), 9),
		} {
			if !errors.Is(err, c.want) {
				t.Errorf("%+v, list %d: got %v", c, i, err)
			}
		}
	}
}

func TestMalformedRequestsNameTheirFaultAndReserveNothing(t *testing.T) {
	const flexibleStart = "\x00" + "\x00\x01" + "\x00\x00\x00\x00" // no transactional id, acks, timeout
	for body, want := range map[string]error{
		flexibleStart + "\x00":                      errNull,     // topics
		flexibleStart + "\x02\x00":                  errNull,     // name
		flexibleStart + "\x02\x02t\x00":             errNull,     // partitions
		flexibleStart + "\x02\x02t\xff\xff\x03\x00": errCutShort, // 65,534 partitions
		flexibleStart + "\xff\xff\xff\xff\x7f":      errVarint,
		"\x81\x80\x02" + strings.Repeat("x", 1<<15): errString,
	} {
		var r ProduceRequest
		if err := r.Decode([]byte(body), 9); !errors.Is(err, want) || cap(r.Partitions) > 1 {
			t.Errorf("%.20q: got %v and room for %d partitions, want %v", body, err, cap(r.Partitions), want)
		}
	}
}

func TestReuseLetsGoOfEarlierFrames(t *testing.T) {
	r := ProduceRequest{Partitions: []ProducePartition{{Records: []byte("an earlier frame")}}}
	if err := r.Decode((&kmsg.ProduceRequest{Version: 9}).AppendTo(nil), 9); err != nil || r.Partitions[:1][0].Records != nil {
		t.Errorf("got %v and %+v", err, r.Partitions[:1])
	}
}

// exchange returns a function that decodes a request and encodes a response.
func exchange(tb testing.TB, twin kmsg.Request, into request, appendFrame func([]byte, int32, int16) []byte) func() {
	frame := kmsg.NewRequestFormatter().AppendRequest(nil, twin, correlationID)[lengthPrefixBytes:]
	flexible := twin.IsFlexible()
	var out []byte
	return func() {
		var h RequestHeader
		body, err := h.Decode(frame)
		if err == nil && flexible {
			body, err = SkipTaggedFields(body)
		}
		if err != nil || into.Decode(body, h.APIVersion) != nil {
			tb.Fatal("the request does not decode")
		}
		out = appendFrame(out[:0], h.CorrelationID, h.APIVersion)
	}
}

func TestSteadyExchangesAllocateNothing(t *testing.T) {
	check := func(twin kmsg.Request, into request, appendFrame func([]byte, int32, int16) []byte) {
		if n := testing.AllocsPerRun(5, exchange(t, twin, into, appendFrame)); n != 0 {
			t.Errorf("%T version %d: %v allocations", into, twin.GetVersion(), n)
		}
	}
	forVersions(ProduceMinVersion, ProduceMaxVersion, 5, func(r random) {
		response, _ := r.produceResponse()
		check(r.produceRequest(), new(ProduceRequest), response.AppendFrame)
	})
	forVersions(FetchMinVersion, FetchMaxVersion, 5, func(r random) {
		response, _, _ := r.fetchResponse()
		check(r.fetchRequest(), new(FetchRequest), response.AppendFrame)
	})
}

// BenchmarkExchange is for one partition.
func BenchmarkExchange(b *testing.B) {
	run := func(twin kmsg.Request, into request, appendFrame func([]byte, int32, int16) []byte) {
		b.Run(kmsg.NameForKey(twin.Key()), func(b *testing.B) {
			once := exchange(b, twin, into, appendFrame)
			b.ReportAllocs()
			for b.Loop() {
				once()
			}
		})
	}
	produce := []kmsg.ProduceRequestTopic{{Partitions: []kmsg.ProduceRequestTopicPartition{{Records: make([]byte, 170)}}}}
	run(&kmsg.ProduceRequest{Version: ProduceMaxVersion, Topics: produce},
		new(ProduceRequest), (&ProduceResponse{Partitions: make([]ProduceResult, 1)}).AppendFrame)
	fetch := []kmsg.FetchRequestTopic{{Partitions: make([]kmsg.FetchRequestTopicPartition, 1)}}
	run(&kmsg.FetchRequest{Version: FetchMaxVersion, Topics: fetch},
		new(FetchRequest), (&FetchResponse{Partitions: make([]FetchResult, 1)}).AppendFrame)
}
