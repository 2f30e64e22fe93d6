// What a marker costs. The program times itself, which leaves the trap: the way in and the way out. That is the
// gap between two markers with nothing between them, which the broker provides among its real ones.
#pragma once

#include "histogram.h"

// Until it has this many gaps the cost is the shortest. From then on it follows their median.
#define FIRST_GAPS 32

u64 gaps, trap_ns;
MAP(trap_error, MAP_ARRAY, u32, struct histogram, 1); // how far each gap was from trap_ns

// A hit among others costs less than one among real work, so those of a warm-up serve only as a start.
INLINE void calibrate(u64 gap_ns, int warming_up) {
	if (gaps < FIRST_GAPS) {
		trap_ns = gaps++ ? least(trap_ns, gap_ns) : gap_ns;
	} else if (!warming_up) {
		u32 only = 0;
		struct histogram *errors = map_lookup(&trap_error, &only);
		if (errors)
			observe(errors, gap_ns > trap_ns ? gap_ns - trap_ns : trap_ns - gap_ns, 1);
		// Large steps find the median soon, and small ones stay on it.
		u64 step = 1 + trap_ns / least(gaps++ - FIRST_GAPS + 16, 512);
		trap_ns = gap_ns > trap_ns ? trap_ns + step : elapsed(step, trap_ns);
	}
}
