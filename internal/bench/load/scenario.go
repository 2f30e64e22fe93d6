package load

// Scenario is a ready workload. "penstock bench" and "make bench" share them.
type Scenario struct {
	Name, About string
	Traffic     Traffic
	// CatchUp writes the topic first, and measures reading it from its start.
	CatchUp bool
}

// shape is plain traffic with a partition for each connection.
func shape(recordBytes, recordsPerBatch, connections, inFlight int) Traffic {
	return Traffic{
		RecordBytes: recordBytes, RecordsPerBatch: recordsPerBatch, Compression: "none", Acks: AcksAll,
		Partitions: connections, Connections: connections, InFlight: inFlight,
	}
}

// Plain is a topic of so many partitions, for a caller with traffic of its own.
func Plain(partitions int) Traffic { return shape(1, 1, partitions, 1) }

func (t Traffic) with(change func(*Traffic)) Traffic {
	change(&t)
	return t
}

// The scenarios. Their record counts are the most that fit in 16,384 and in 1,000,000 bytes.
var (
	Small = Scenario{Name: "small", About: "One 100 B record a request, 16 connections, 5 in flight each", Traffic: shape(100, 1, 16, 5)}
	// Singly sends as Kafka's Java client does.
	Singly = Scenario{
		Name: "singly", About: "As small, with a write for each request",
		Traffic: Small.Traffic.with(func(t *Traffic) { t.SendSingly = true }),
	}
	RoundTrip = Scenario{Name: "round-trip", About: "One 100 B record a request, one at a time", Traffic: shape(100, 1, 1, 1)}
	Batched   = Scenario{Name: "batched", About: "100 B records in 16 KiB batches", Traffic: shape(100, 148, 4, 5)}
	LZ4       = Scenario{
		Name: "lz4", About: "100 B records in 16 KiB batches, lz4",
		Traffic: Batched.Traffic.with(func(t *Traffic) { t.Compression = "lz4" }),
	}
	Large   = Scenario{Name: "large", About: "1 KiB records in 1 MB batches", Traffic: shape(1024, 967, 4, 5)}
	CatchUp = Scenario{Name: "catch-up", About: "Catch-up fetch of 16 KiB batches", Traffic: shape(1024, 15, 4, 5), CatchUp: true}
	FanOut  = Scenario{
		Name: "fan-out", About: "One partition to 100 tailing consumers, 100 batches a second",
		Traffic: shape(100, 10, 1, 5).with(func(t *Traffic) { t.Rate, t.Consumers = 1000, 100 }),
	}
	// Delivery rolls a segment every few seconds, and lets retention remove the old ones. With a request for each record,
	// Kafka on one core falls behind, and its latencies would be those of the queue.
	Delivery = Scenario{
		Name: "delivery", About: "Producer to consumer at 20,000 records a second, four a batch",
		Traffic: shape(100, 4, 1, 5).with(func(t *Traffic) {
			t.Rate, t.Consumers = 20_000, 1
			t.Settings = map[string]string{"segment.bytes": "16777216", "retention.bytes": "50331648"}
		}),
	}
	Durable = Scenario{
		Name: "durable", About: "flush.messages=1, 16 producers on one partition",
		Traffic: Singly.Traffic.with(func(t *Traffic) { t.Partitions, t.Settings = 1, map[string]string{"flush.messages": "1"} }),
	}
	Wide = Scenario{
		Name: "partitions", About: "As small, to 10,000 partitions in turn",
		Traffic: Small.Traffic.with(func(t *Traffic) { t.Partitions = 10_000 }),
	}
	Idle = Scenario{
		Name: "idle", About: "5,000 requests a second beside 10,000 idle connections",
		Traffic: shape(100, 1, 4, 5).with(func(t *Traffic) { t.Rate, t.IdleConnections = 5000, 10_000 }),
	}
)

// Scenarios lists them all.
func Scenarios() []Scenario {
	return []Scenario{Small, Singly, RoundTrip, Batched, LZ4, Large, CatchUp, FanOut, Delivery, Durable, Wide, Idle}
}
