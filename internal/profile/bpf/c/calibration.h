// What a marker costs. The program times itself, which leaves the trap: the way in and the way out. That is the
// gap between two markers with nothing between them, which the broker provides among its real ones.
#pragma once

#include "histogram.h"
#include "reactors.h"

// For this many gaps the cost is the shortest. From then on it follows their median.
#define FIRST_GAPS 32

struct trap {
	u64 gaps, ns;
};

u64 first_gaps;
// Where the trap is a system call, it costs more while those are timed: [1] is for then.
struct trap traps[2];
MAP(trap_error, MAP_ARRAY, u32, struct histogram, 1); // how far each gap was from the cost

INLINE struct trap *present_trap(void) {
	return window_ns ? &traps[1] : &traps[0];
}

// A hit among others costs less than one among real work, so those of a warm-up serve only as a start.
INLINE void calibrate(u64 gap_ns, int warming_up) {
	struct trap *trap = present_trap();
	if (first_gaps < FIRST_GAPS) {
		traps[0].ns = traps[1].ns = first_gaps++ ? least(trap->ns, gap_ns) : gap_ns;
		return;
	}
	u32 only = 0;
	struct histogram *errors = map_lookup(&trap_error, &only);
	if (warming_up || !errors)
		return;
	u64 ns = trap->ns;
	observe(errors, gap_ns > ns ? gap_ns - ns : ns - gap_ns, 1);
	// Large steps find the median soon, and small ones stay on it.
	u64 step = 1 + ns / least(16 + trap->gaps++, 256);
	trap->ns = gap_ns > ns ? ns + step : elapsed(step, ns);
}
