package report

import (
	"cmp"
	"slices"
	"time"
)

// maxIntervals bounds a timeline, however long the profile runs.
const maxIntervals = 120

// Latency summarizes a histogram.
type Latency struct {
	Count uint64        `json:"count"`
	Sum   time.Duration `json:"sum_ns"`
	P50   time.Duration `json:"p50_ns"`
	P99   time.Duration `json:"p99_ns"`
	P999  time.Duration `json:"p999_ns"`
	Max   time.Duration `json:"max_ns"`
}

// Bucket counts the times from From up to, but not including, To.
type Bucket struct {
	From  time.Duration `json:"from_ns"`
	To    time.Duration `json:"to_ns"`
	Count uint64        `json:"count"`
}

// Summarize takes a histogram in rising order, with its exact sum and its maximum, or 0 if that is unknown.
// A percentile is the middle of its bucket, or the maximum if that is lower.
func Summarize(buckets []Bucket, sum, longest time.Duration) Latency {
	l := Latency{Sum: sum, Max: longest}
	for _, b := range buckets {
		l.Count += b.Count
	}
	percentile := func(perMille uint64) time.Duration {
		rank := (l.Count*perMille + 999) / 1000
		if rank == l.Count && longest > 0 {
			return longest
		}
		for _, b := range buckets {
			if b.Count >= max(rank, 1) {
				return min(b.middle(), cmp.Or(longest, b.To))
			}
			rank -= b.Count
		}
		return longest
	}
	l.P50, l.P99, l.P999 = percentile(500), percentile(990), percentile(999)
	return l
}

func (b Bucket) middle() time.Duration { return b.From + (b.To-b.From)/2 }

// Interval is the requests that ended between two times, counted from the report's Start.
type Interval struct {
	From    time.Duration `json:"from_ns"`
	To      time.Duration `json:"to_ns"`
	Buckets []Bucket      `json:"buckets"`
}

// AppendInterval returns a timeline with the next interval, and changes neither.
// Empty buckets are dropped. A timeline that is full joins its shortest pair of neighbours.
func AppendInterval(timeline []Interval, next Interval) []Interval {
	next.Buckets = mergeBuckets(next.Buckets, nil)
	timeline = append(slices.Clip(timeline), next)
	if len(timeline) <= maxIntervals {
		return timeline
	}
	pair := func(i int) time.Duration { return timeline[i+1].To - timeline[i].From }
	shortest := 0
	for i := range len(timeline) - 1 {
		if pair(i) < pair(shortest) {
			shortest = i
		}
	}
	first, second := timeline[shortest], timeline[shortest+1]
	return slices.Replace(timeline, shortest, shortest+2, Interval{first.From, second.To, mergeBuckets(first.Buckets, second.Buckets)})
}

func mergeBuckets(a, b []Bucket) []Bucket {
	all := slices.Concat(a, b)
	slices.SortFunc(all, func(x, y Bucket) int { return cmp.Or(cmp.Compare(x.From, y.From), cmp.Compare(x.To, y.To)) })
	merged := []Bucket{}
	for _, bucket := range all {
		switch last := len(merged) - 1; {
		case bucket.Count == 0:
		case last >= 0 && merged[last].From == bucket.From && merged[last].To == bucket.To:
			merged[last].Count += bucket.Count
		default:
			merged = append(merged, bucket)
		}
	}
	return merged
}
