package report

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"time"
)

const (
	us = time.Microsecond
	ms = time.Millisecond
)

// histogram has eight buckets to an octave, as the kernel's do.
func histogram(times []time.Duration) (buckets []Bucket) {
	for _, d := range times {
		width := time.Duration(1) << max(bits.Len64(uint64(d))-4, 0)
		buckets = append(buckets, Bucket{d.Truncate(width), d.Truncate(width) + width, 1})
	}
	return mergeBuckets(buckets, nil)
}

func summary(times []time.Duration) Latency {
	var sum time.Duration
	for _, d := range times {
		sum += d
	}
	return Summarize(histogram(times), sum, slices.Max(times))
}

// simulated is an operation over ten seconds. Its slowest stage takes twenty times as long in the seventh.
func simulated(protocol, name string, perInterval int, typical ...StageTime) Operation {
	random := rand.New(rand.NewPCG(1, uint64(perInterval)))
	op := Operation{Protocol: protocol, Name: name, Requests: uint64(16 * 40 * perInterval)}
	slowest := slices.MaxFunc(typical, func(a, b StageTime) int { return int(a.Time - b.Time) })
	var totals []time.Duration
	stages := make([][]time.Duration, len(typical))
	for at := time.Duration(0); at < 10*time.Second; at += 250 * ms {
		for range perInterval {
			var total time.Duration
			for i, stage := range typical {
				took := time.Duration(float64(stage.Time) * math.Exp(random.NormFloat64()/2))
				if stage == slowest && at/time.Second == 6 {
					took *= 20
				}
				stages[i], total = append(stages[i], took), total+took
			}
			totals = append(totals, total)
		}
		op.Timeline = AppendInterval(op.Timeline, Interval{at, at + 250*ms, histogram(totals[len(totals)-perInterval:])})
	}
	op.Total = summary(totals)
	for i, stage := range typical {
		op.Stages = append(op.Stages, StageLatency{stage.Stage, summary(stages[i])})
	}
	return op
}

// sample has something in every field, unsorted and unrounded.
func sample() *Report {
	return &Report{
		Broker: Broker{PID: 4242, Host: "broker-1", Kernel: "6.12.9"},
		Start:  time.Date(2026, 3, 14, 9, 26, 53, 0, time.UTC), Duration: 10 * time.Second,
		Method: Method{SampleEvery: 16, ProbeCost: 612, Resolution: 170, MeanResolution: 43, BucketPercent: 12.5, SyscallShare: 0.0625, Lost: 3},
		Operations: []Operation{{
			Protocol: Native, Name: "Produce", Requests: 8000,
			Total:  Latency{500, 6_170_123, 11_111, 23_456, 45_678, 45_678},
			Stages: []StageLatency{{Write, Latency{500, 4_000_001, 7777, 15_555, 33_333, 33_333}}, {Decode, Latency{500, 15_000, 30, 120, 777, 777}}, {SyncWait, Latency{}}},
		}, {
			Protocol: Kafka, Name: "Produce", Requests: 160_000,
			Total: Latency{10_000, 4_312_345_678, 312_345, 6_123_456, 11_987_654, 14_444_444},
			Stages: []StageLatency{
				{SyncWait, Latency{10_000, 4_150_000_123, 298_765, 6_054_321, 11_876_543, 14_400_111}},
				{Read, Latency{10_000, 31_234_567, 2876, 8765, 21_098, 54_321}},
				{Write, Latency{10_000, 91_234_567, 8123, 19_876, 45_678, 98_765}},
			},
			Timeline: []Interval{{0, 5 * time.Second, []Bucket{{294_912, 327_680, 6000}}}, {5 * time.Second, 10 * time.Second, []Bucket{{5_767_168, 6_291_456, 4000}}}},
		}},
		Overhead: []Overhead{{Native, "Produce", 500, 30, 20, 12_340, 24.4, 324}, {Kafka, "Produce", 10_000, 213, 141, 16_234, 131.6, 324}},
		Reactors: []Reactor{{Index: 1, Busy: 12 * ms, Runnable: &Spent{}}, {
			Busy: 2_712_345_678, Runnable: &Spent{312, 412_345_678, 3_987_654}, Blocked: &Spent{12, 1_234_567, 456_789},
			PageFaults: &Spent{41, 98_765, 12_345}, Syscalls: &Spent{336_000, 1_812_345_678, 98_765},
			Calls: []Call{{"recvfrom", Spent{168_000, 412_345_678, 54_321}}, {"sendmsg", Spent{168_000, 1400 * ms, 98_765}}},
		}},
		Slow: Slow{Threshold: ms, Count: 412, Requests: []SlowRequest{{
			At: 2_345_678_901, Protocol: Kafka, Operation: "Produce", ClientID: "checkout-7", Topic: "orders", Total: 4_012_345,
			Stages: []StageTime{{Write, 4_001_234}, {Read, 3456}, {Decode, 99}}, Kernel: KernelTime{Runnable: 3_987_654, Syscalls: 12_345},
			Stage: Write, Cause: Runnable,
		}, {
			At: 6_543_210_987, Protocol: Kafka, Operation: "Produce", ClientID: "café", Total: 14_444_444,
			Stages: []StageTime{{Read, 2876}, {Validate, 1234}, {Append, 987}, {SyncWait, 14_400_111}, {Write, 9876}}, Stage: SyncWait,
		}}},
		Unavailable: []Gap{{"page faults of reactor 1", "The kernel lacks a tracepoint.", "Run as root:\nsudo penstock profile"}},
	}
}

// busy is the sample with more operations and slow requests than a screen holds.
func busy() *Report {
	r := sample()
	r.Operations = []Operation{
		simulated(Kafka, "Produce", 400, StageTime{Read, 30 * us}, StageTime{Decode, 200}, StageTime{Validate, 9 * us}, StageTime{Append, 20 * us},
			StageTime{SyncWait, 200 * us}, StageTime{ReplicaWait, 150 * us}, StageTime{Encode, 100}, StageTime{Write, 80 * us}),
		simulated(Native, "Produce", 300, StageTime{Read, 3 * us}, StageTime{Decode, 40}, StageTime{Validate, 900}, StageTime{Append, 2 * us}, StageTime{Write, 8 * us}),
		simulated(Kafka, "Fetch", 50, StageTime{Read, 3 * us}, StageTime{Handle, 2 * us}, StageTime{ColdRead, 400 * us}, StageTime{LongPoll, 5 * ms}, StageTime{Sendfile, 90 * us}),
	}
	for _, name := range []string{"Metadata", "Heartbeat", "OffsetCommit", "ConsumerGroupHeartbeat"} {
		r.Operations = append(r.Operations, simulated(Kafka, name, 1, StageTime{Queue, 60 * us}, StageTime{Handle, 20 * us}, StageTime{Write, 9 * us}))
	}
	r.Overhead = append(r.Overhead, Overhead{Kafka, "Fetch", 2000, 450, 380, 98_000, 190, 65_000}, Overhead{Kafka, "Metadata", 40, 900, 1500, 31_000, 400, 0})
	r.Slow.Requests = slices.Repeat(r.Slow.Requests, 15)
	return r
}
