// Histograms of nanoseconds, with eight buckets for each doubling: none is wider than 12.5%.
#pragma once

#include "base.h"

enum histogram_shape {
	STEP_BITS = 3,
	BUCKETS = 320, // up to 73 minutes
};

// A sample adds its weight, the number of requests that it stands for, to a bucket.
struct histogram {
	u64 samples;
	s64 weighted_sum_ns;
	u64 max_ns;
	u64 buckets[BUCKETS];
};

INLINE u64 bucket_of(u64 ns) {
	u64 doublings = 0;
#pragma unroll
	for (u64 bits = 32; bits > 0; bits /= 2) {
		// bits if that much of ns can go, or else 0. A branch here would multiply the verifier's work.
		u64 excess = ns >> (bits + STEP_BITS);
		asm volatile("" : "+r"(excess));
		u64 sign = -excess;
		asm volatile("" : "+r"(sign));
		u64 drop = (sign >> 63) * bits;
		ns >>= drop;
		doublings += drop;
	}
	return least((doublings << STEP_BITS) + ns, BUCKETS - 1);
}

// ns may be a little below zero, when the probes cost less than usual. The sum keeps that, to stay unbiased.
INLINE void observe(struct histogram *h, s64 ns, u64 weight) {
	u64 positive = ns > 0 ? ns : 0, bucket = bucket_of(positive);
	if (!BOUNDED(bucket, BUCKETS))
		return;
	ADD(h->buckets[bucket], weight);
	ADD(h->weighted_sum_ns, ns * (s64)weight);
	ADD(h->samples, 1);
	if (positive > h->max_ns)
		h->max_ns = positive;
}
