// The stages of each sampled request, from the markers of internal/probe.
#pragma once

#include "arrival.h"
#include "calibration.h"
#include "reactors.h"

enum event {
	EVENT_BLANK,
	EVENT_RECEIVE, // a: the socket
	EVENT_BEGIN,   // a: operation | shift << 16; b: the receipt; c: frame bytes, or lateness if b is 0
	EVENT_STAGE,   // a: stage | kind of text << 8 | its length << 16; b: lateness; c: record bytes
	EVENT_END,     // a: answer bytes
	EVENT_DROP,
};

enum text {
	TEXT_CLIENT = 1,
	TEXT_TOPIC
};

enum stage {
	STAGE_QUEUE,
	STAGE_READ,
	STAGE_DECODE,
	STAGE_HANDLE,
	STAGE_FIRST_WAIT = 9,
	STAGE_LONG_POLL = 12,
	STAGES,
};

enum limits {
	OPERATIONS = 384,
	REACTORS = 1024
};

// A run of the program that seems longer was interrupted, which is not the probe's doing.
#define MAX_PROGRAM_NS 20000

struct span {
	u64 began_ns;
	s64 stage_ns[STAGES];
	u32 cause_us[STAGES][CAUSES];
	u64 wire_bytes, record_bytes;
	u32 operation, shift, reactor;
	u32 stage, stages_seen;
	u32 on_reactor; // the stage began there
	// As the stage began: the time, that less all that markers have cost the reactor, and the reactor's sums.
	u64 since_ns, since_net_ns;
	u64 cause_ns_before[CAUSES];
	u32 client_bytes, topic_bytes;
	u8 client[96], topic[128];
};

struct operation {
	struct histogram total, stages[STAGES];
	u64 wire_bytes, record_bytes; // weighted
};

struct marker {
	u64 span, a, b, c, text;
	u64 now_ns;
	struct reactor *reactor; // null on any other goroutine
};

SETTING u64 slow_ns; // 0 for none

u8 operation_seen[OPERATIONS];
u64 first_span, lost_spans, slow_requests;
struct span new_span; // stays zero

MAP(spans, MAP_LRU_HASH, u64, struct span, 32768);
MAP(operations, MAP_ARRAY, u32, struct operation, OPERATIONS);

struct {
	int (*type)[MAP_RINGBUF];
	int (*max_entries)[4 << 20];
} slow SEC(".maps");

// queued charges a wait for the reactor that has just ended, with whatever kept the reactor meanwhile.
INLINE void queued(struct span *s, struct marker *m, u64 ns) {
	s->stage_ns[STAGE_QUEUE] += ns;
	s->stages_seen |= 1 << STAGE_QUEUE;
	if (!m->reactor || ns < MIN_EPISODE_NS)
		return;
	for (int i = 0; i < EPISODES; i++) {
		struct episode *e = &m->reactor->episodes[i];
		u64 cause = e->state;
		if (BOUNDED(cause, CAUSES))
			s->cause_us[STAGE_QUEUE][cause] +=
			    elapsed(greatest(e->from_ns, m->now_ns - ns), e->to_ns) / 1000;
	}
}

// end_stage gives the present stage its time, apart from the last late_ns, in which it was over but for the reactor.
INLINE void end_stage(struct span *s, struct marker *m, u64 late_ns) {
	u64 stage = s->stage;
	if (!BOUNDED(stage, STAGES))
		return;
	struct reactor *r = m->reactor;
	s64 ns = m->now_ns - s->since_ns - present_trap()->ns;
	if (r && s->on_reactor && s->stage < STAGE_FIRST_WAIT) {
		ns = m->now_ns - r->probe_ns - s->since_net_ns; // other requests' markers held it up too
		for (int cause = 0; cause < CAUSES; cause++)
			s->cause_us[stage][cause] += (r->spent[cause].sum_ns - s->cause_ns_before[cause]) / 1000;
		late_ns = 0;
	}
	late_ns = ns > 0 ? least(late_ns, ns) : 0;
	s->stage_ns[stage] += ns - late_ns;
	if (late_ns)
		queued(s, m, late_ns);
}

INLINE void start_stage(struct span *s, struct marker *m, u32 stage) {
	struct reactor *r = m->reactor;
	s->stage = stage;
	s->stages_seen |= 1 << (stage & 31);
	s->on_reactor = r != 0;
	if (r) {
		s->since_net_ns = m->now_ns - r->probe_ns;
		for (int cause = 0; cause < CAUSES; cause++)
			s->cause_ns_before[cause] = r->spent[cause].sum_ns;
	}
}

INLINE struct span *open_span(struct marker *m, struct span *from) {
	u64 id = m->span;
	if (!first_span)
		first_span = id;
	map_update(&spans, &id, from, 0);
	return map_lookup(&spans, &id);
}

INLINE struct span *receive(struct marker *m) {
	struct span *s = open_span(m, &new_span);
	if (!s)
		return 0;
	u64 arrived_ns = arrival_ns(m->a);
	s->began_ns = m->now_ns;
	if (arrived_ns && arrived_ns < m->now_ns) {
		s->began_ns = arrived_ns;
		queued(s, m, m->now_ns - arrived_ns);
	}
	start_stage(s, m, STAGE_READ);
	return s;
}

INLINE struct span *begin(struct marker *m) {
	u64 receipt_id = m->b;
	struct span *receipt = map_lookup(&spans, &receipt_id), *s = open_span(m, receipt ? receipt : &new_span);
	if (!s)
		return 0;
	s->operation = (u16)m->a;
	s->shift = m->a >> 16;
	s->reactor = m->span % REACTORS;
	if (receipt)
		end_stage(s, m, 0);
	else
		s->began_ns = m->now_ns;
	if (receipt_id) {
		s->wire_bytes = m->c;
	} else {
		s->began_ns -= m->c;
		queued(s, m, m->c);
	}
	start_stage(s, m, receipt_id ? STAGE_DECODE : STAGE_HANDLE);
	return s;
}

INLINE u32 copy_text(u8 *to, u64 room, struct marker *m) {
	u64 length = least(m->a >> 16, room);
	return BOUNDED(length, room + 1) && read_user(to, length, m->text) == 0 ? length : 0;
}

INLINE struct span *find_span(struct marker *m) {
	u64 id = m->span;
	return map_lookup(&spans, &id);
}

INLINE struct span *next_stage(struct marker *m) {
	struct span *s = find_span(m);
	if (!s)
		return 0;
	end_stage(s, m, m->b);
	start_stage(s, m, (u8)m->a);
	s->record_bytes += m->c;
	u8 text = m->a >> 8;
	if (slow_ns && text == TEXT_CLIENT)
		s->client_bytes = copy_text(s->client, sizeof s->client, m);
	else if (slow_ns && text == TEXT_TOPIC && !s->topic_bytes)
		s->topic_bytes = copy_text(s->topic, sizeof s->topic, m);
	return s;
}

// Not static, so the verifier checks it once and not for every way to get here.
__attribute__((noinline)) int count_stage(u32 number, u64 stage, s64 ns, u64 weight) {
	struct operation *op = map_lookup(&operations, &number);
	if (op && BOUNDED(stage, STAGES))
		observe(&op->stages[stage], ns, weight);
	return 0;
}

INLINE void count_request(struct span *s) {
	u32 number = s->operation;
	u64 index = number, weight = 1ULL << (s->shift & 31);
	struct operation *op = map_lookup(&operations, &number);
	if (!op || !BOUNDED(index, OPERATIONS))
		return;
	operation_seen[index] = 1;
	s64 total_ns = 0;
	for (u64 stage = 0; stage < STAGES; stage++) {
		total_ns += s->stage_ns[stage];
		if (s->stages_seen >> stage & 1)
			count_stage(number, stage, s->stage_ns[stage], weight);
	}
	ADD(op->wire_bytes, s->wire_bytes * weight);
	ADD(op->record_bytes, s->record_bytes * weight);
	// A long poll lasts as long as its client asked.
	if (slow_ns && total_ns - s->stage_ns[STAGE_LONG_POLL] >= (s64)slow_ns) {
		ADD(slow_requests, 1);
		ringbuf_output(&slow, s, sizeof *s, 0);
	}
	observe(&op->total, total_ns, weight); // last: whoever sees it counted sees the rest
}

INLINE void end(struct marker *m) {
	struct span *s = find_span(m);
	if (s) {
		end_stage(s, m, 0);
		s->wire_bytes += m->a;
		count_request(s);
	} else if (first_span && m->span > first_span) {
		ADD(lost_spans, 1);
	}
}

SEC("uprobe")
int on_marker(u64 *regs) {
	struct marker m = {.now_ns = now_ns(),
	                   .span = regs[ARG1],
	                   .a = regs[ARG2],
	                   .b = regs[ARG3],
	                   .c = regs[ARG4],
	                   .text = regs[ARG5]};
	u64 event = regs[ARG0], goroutine = regs[GOROUTINE], id = m.span;
	struct reactor *r = map_lookup(&reactors, &goroutine);
	if (!r && event <= EVENT_BEGIN) // only reactors give these
		r = enrol_reactor(goroutine, id % REACTORS, m.now_ns);
	if (r)
		seen_running(r, goroutine, RUNNING, m.now_ns);
	m.reactor = r;

	struct span *s = 0;
	switch (event) {
	case EVENT_BLANK:
		if (r && r->last_hit_ns)
			calibrate(elapsed(r->last_hit_ns, m.now_ns), id < REACTORS);
		break;
	case EVENT_RECEIVE:
		s = receive(&m);
		break;
	case EVENT_BEGIN:
		s = begin(&m);
		break;
	case EVENT_STAGE:
		s = next_stage(&m);
		break;
	case EVENT_END:
		end(&m);
		// fall through
	case EVENT_DROP:
		map_delete(&spans, &id);
	}

	u64 left_ns = now_ns();
	if (s)
		s->since_ns = left_ns;
	if (r) {
		r->probe_ns += least(left_ns - m.now_ns, MAX_PROGRAM_NS) + present_trap()->ns;
		r->last_hit_ns = left_ns;
	}
	return 0;
}

// A switch never runs, but a uprobe needs a program.
SEC("uprobe")
int on_switch_site(u64 *regs) {
	return 0;
}
