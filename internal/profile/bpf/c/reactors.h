// Where each reactor's time goes. A reactor is in one state at a time, so the parts add up.
//
// A reactor is a goroutine, and changes threads. Go keeps the running goroutine's address in a register, so a
// thread's saved registers say whether it is running a reactor. Markers tell which addresses and which process
// to look for, by the kernel's own ids, so PID namespaces make no difference.
#pragma once

#include "base.h"

enum state {
	RUNNABLE,
	BLOCKED,
	PARKED, // by Go's scheduler
	FAULTING,
	IN_SYSCALL,
	CAUSES, // the states above can be blamed for a slow request
	RUNNING = CAUSES,
	IDLE,
	STATES,
};

enum call_slots {
	OTHER_CALL,
	PROBE_CALL, // how newer kernels enter a uprobe
	FIRST_POLL_CALL,
	LAST_POLL_CALL = 5,
	CALL_SLOTS = 32,
	SYSCALL_NUMBERS = 512,
};

#define EPISODES 8
#define MIN_EPISODE_NS 50000

struct spent {
	u64 count, sum_ns, max_ns;
};

struct episode {
	u64 from_ns, to_ns, state;
};

struct reactor {
	u32 index;
	u32 thread; // 0 while parked
	u32 state;
	u32 state_on_cpu;       // what it goes back to when it gets a processor
	u32 state_before_fault; // a system call can fault
	u32 call;
	u64 since_ns;
	u64 untimed_ns; // running, in a system call or parked, while those could not be told apart
	// What the markers have cost it, and when the last one returned.
	u64 probe_ns, last_hit_ns;
	struct spent spent[STATES];
	struct spent calls[CALL_SLOTS];
	// The latest long episodes explain a wait that is noticed only when it is over.
	u64 episode_count;
	struct episode episodes[EPISODES];
};

SETTING u8 call_slot_of[SYSCALL_NUMBERS];

u32 broker_process;
// The loader attaches the system calls' programs in windows. This is the start of the present one, or 0.
u64 window_ns;
struct reactor new_reactor; // stays zero

MAP(reactors, MAP_HASH, u64, struct reactor, 1024); // by goroutine
MAP(threads, MAP_LRU_HASH, u32, u64, 8192);         // the reactor that a thread ran last

INLINE void spend(struct spent *s, u64 ns) {
	s->sum_ns += ns;
	s->max_ns = greatest(s->max_ns, ns);
}

INLINE void change_state(struct reactor *r, u32 to, u64 now) {
	if (r->state == RUNNING || r->state == IN_SYSCALL || r->state == PARKED) {
		u64 timed_from_ns = window_ns ? least(window_ns, now) : now;
		r->untimed_ns += elapsed(r->since_ns, timed_from_ns);
		r->since_ns = greatest(r->since_ns, timed_from_ns);
	}
	u64 from = r->state, call = r->call, ns = elapsed(r->since_ns, now);
	if (BOUNDED(from, STATES))
		spend(&r->spent[from], ns);
	if (r->state == IN_SYSCALL && BOUNDED(call, CALL_SLOTS))
		spend(&r->calls[call], ns);
	if (r->state < CAUSES && ns >= MIN_EPISODE_NS)
		r->episodes[r->episode_count++ % EPISODES] = (struct episode){r->since_ns, now, r->state};
	r->state = to;
	r->since_ns = now;
}

INLINE void note_thread(struct reactor *r, u64 goroutine, u32 thread) {
	if (r->thread != thread) {
		r->thread = thread;
		map_update(&threads, &thread, &goroutine, 0);
	}
}

// seen_running records that a reactor is on this processor.
INLINE void seen_running(struct reactor *r, u64 goroutine, u32 state, u64 now) {
	note_thread(r, goroutine, current_pid_tgid());
	change_state(r, state, now);
	r->state_on_cpu = state;
}

INLINE struct reactor *enrol_reactor(u64 goroutine, u32 index, u64 now) {
	map_update(&reactors, &goroutine, &new_reactor, 0);
	struct reactor *r = map_lookup(&reactors, &goroutine);
	if (r) {
		r->index = index;
		r->state = RUNNING;
		r->since_ns = now;
		broker_process = current_pid_tgid() >> 32;
	}
	return r;
}

INLINE struct reactor *reactor_last_on(u32 thread) {
	u64 *goroutine = map_lookup(&threads, &thread);
	struct reactor *r = goroutine ? map_lookup(&reactors, goroutine) : 0;
	return r && r->thread == thread ? r : 0;
}

INLINE int in_broker(void) {
	return current_pid_tgid() >> 32 == broker_process && broker_process;
}

INLINE u64 call_slot(u64 number) {
	return BOUNDED(number, SYSCALL_NUMBERS) ? call_slot_of[number] : OTHER_CALL;
}

INLINE void switch_out(struct task_struct *task, int runnable, u64 now) {
	struct pt_regs *regs = task_regs(task);
	u64 goroutine = GOROUTINE_IN(regs), call = call_slot(SYSCALL_IN(regs));
	struct reactor *r = map_lookup(&reactors, &goroutine);
	u32 state = runnable ? RUNNABLE : BLOCKED;
	if (r) {
		note_thread(r, goroutine, task->pid);
		if (r->state != FAULTING)
			r->state_on_cpu = SYSCALL_IN(regs) >= 0 && call != PROBE_CALL ? IN_SYSCALL : RUNNING;
		if (!runnable && r->state == FAULTING)
			state = FAULTING;
		else if (!runnable && call >= FIRST_POLL_CALL && call <= LAST_POLL_CALL)
			state = IDLE;
	} else {
		// Go's own code is running, and the reactor has not been seen elsewhere since it left this thread.
		if (!(r = reactor_last_on(task->pid)))
			return;
		if (!runnable) {
			r->thread = 0;
			state = PARKED;
		}
		if (!window_ns) // it may well be running there
			return;
	}
	change_state(r, state, now);
	if (state == RUNNABLE)
		r->spent[RUNNABLE].count++;
	else if (state == BLOCKED)
		r->spent[BLOCKED].count++;
	else if (state == PARKED)
		r->spent[PARKED].count++;
}

SEC("tp_btf/sched_switch")
int on_switch(u64 *args) {
	struct task_struct *previous = (void *)args[1], *next = (void *)args[2];
	if (!broker_process)
		return 0;
	if ((u32)previous->tgid == broker_process)
		switch_out(previous, (u8)args[0] || previous->__state == 0, now_ns());
	struct reactor *r = (u32)next->tgid == broker_process ? reactor_last_on(next->pid) : 0;
	if (r)
		change_state(r, r->state_on_cpu, now_ns());
	return 0;
}

SEC("tp_btf/sched_wakeup")
int on_wakeup(u64 *args) {
	struct task_struct *task = (void *)args[0];
	struct reactor *r = (u32)task->tgid == broker_process ? reactor_last_on(task->pid) : 0;
	if (r && (r->state == IDLE || r->state == BLOCKED || r->state == FAULTING)) {
		change_state(r, RUNNABLE, now_ns());
		r->spent[RUNNABLE].count++;
	}
	return 0;
}

SEC("tp_btf/sys_enter")
int on_syscall(u64 *args) {
	if (!window_ns || !in_broker())
		return 0;
	u64 goroutine = GOROUTINE_IN((struct pt_regs *)args[0]), call = call_slot(args[1]);
	struct reactor *r = call == PROBE_CALL ? 0 : map_lookup(&reactors, &goroutine);
	if (!r || !BOUNDED(call, CALL_SLOTS))
		return 0;
	r->calls[call].count++;
	r->spent[IN_SYSCALL].count++;
	seen_running(r, goroutine, IN_SYSCALL, now_ns());
	r->call = call;
	return 0;
}

SEC("tp_btf/sys_exit")
int on_syscall_return(u64 *args) {
	if (!in_broker())
		return 0;
	u64 goroutine = GOROUTINE_IN((struct pt_regs *)args[0]);
	struct reactor *r = map_lookup(&reactors, &goroutine);
	if (r && r->state != RUNNING)
		seen_running(r, goroutine, RUNNING, now_ns());
	return 0;
}

// The kernel counts a page fault as it begins, and again as minor or major when it ends.
SEC("perf_event")
int on_fault(void *event) {
	if (!in_broker())
		return 0;
	u64 goroutine = GOROUTINE_IN(task_regs(current_task()));
	struct reactor *r = map_lookup(&reactors, &goroutine);
	if (r) {
		r->state_before_fault = window_ns && r->state == IN_SYSCALL ? IN_SYSCALL : RUNNING;
		r->spent[FAULTING].count++;
		seen_running(r, goroutine, FAULTING, now_ns());
	}
	return 0;
}

SEC("perf_event")
int on_fault_return(void *event) {
	if (!in_broker())
		return 0;
	u64 goroutine = GOROUTINE_IN(task_regs(current_task()));
	struct reactor *r = map_lookup(&reactors, &goroutine);
	if (r && r->state_on_cpu == FAULTING)
		seen_running(r, goroutine, r->state_before_fault, now_ns());
	return 0;
}
