package profile

import (
	"time"

	"github.com/penstock-broker/penstock/internal/profile/bpf"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

const (
	stepBits      = int(bpf.ProfileHistogramShapeSTEP_BITS)
	bucketPercent = 100.0 / (1 << stepBits)
)

// histogram is the kernel's. Its buckets and sum count each sample as the requests that it stands for.
type histogram = bpf.ProfileHistogram

// bucketStart is the inverse of bucket_of in bpf/c/histogram.h.
func bucketStart(index int) time.Duration {
	doublings := max(index>>stepBits-1, 0)
	return time.Duration(index-doublings<<stepBits) << doublings
}

// bucketsSince returns the buckets that have grown, by how much.
func bucketsSince(before, h *histogram) (buckets []report.Bucket) {
	for i, count := range h.Buckets {
		if count > before.Buckets[i] {
			buckets = append(buckets, report.Bucket{From: bucketStart(i), To: bucketStart(i + 1), Count: count - before.Buckets[i]})
		}
	}
	return buckets
}

func bucketsOf(h *histogram) []report.Bucket { return bucketsSince(&histogram{}, h) }

func weightOf(h *histogram) (weight uint64) {
	for _, count := range h.Buckets {
		weight += count
	}
	return weight
}

// summarize gives the count and sum in units of timed requests, each of which stands for weight requests.
func summarize(h *histogram, weight float64) report.Latency {
	l := report.Summarize(bucketsOf(h), time.Duration(float64(max(h.WeightedSumNs, 0))/weight), time.Duration(h.MaxNs))
	l.Count = h.Samples
	return l
}

// typicalSum is the weighted sum, with the slowest tenth counted as no slower
// than the rest. One preemption would otherwise outweigh ten thousand decodes.
func typicalSum(h *histogram) (ns float64) {
	ceiling := quantile(h, 0.9)
	for _, b := range bucketsOf(h) {
		ns += float64(min(b.From+(b.To-b.From)/2, ceiling)) * float64(b.Count)
	}
	return ns
}

// quantile returns the end of the bucket that holds it.
func quantile(h *histogram, share float64) time.Duration {
	left := share * float64(weightOf(h))
	for _, b := range bucketsOf(h) {
		if left -= float64(b.Count); left <= 0 {
			return b.To
		}
	}
	return 0
}
