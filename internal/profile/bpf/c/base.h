// What the programs need of the kernel's interface, so that they build with clang alone.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long s64;

#define SEC(name) __attribute__((section(name), used))
#define INLINE static inline __attribute__((always_inline))
// The loader sets these. To the verifier they are constants.
#define SETTING const volatile
// The loader finds these types' fields in the running kernel's BTF.
#define KERNEL_TYPE __attribute__((preserve_access_index))

#define MAP_HASH 1
#define MAP_ARRAY 2
#define MAP_LRU_HASH 9
#define MAP_RINGBUF 27

#define MAP(name, kind, key_type, value_type, entries)                                                                 \
	struct {                                                                                                       \
		int (*type)[kind];                                                                                     \
		int (*max_entries)[entries];                                                                           \
		key_type *key;                                                                                         \
		value_type *value;                                                                                     \
	} name SEC(".maps")

struct task_struct {
	unsigned int __state;
	int pid;
	int tgid;
} KERNEL_TYPE;

// A uprobe's context is a thread's registers. These are their places, in words.
#if defined(__TARGET_ARCH_x86)
enum {
	ARG0 = 14,
	ARG1 = 13,
	ARG2 = 12,
	ARG3 = 11,
	ARG4 = 9,
	ARG5 = 8,
	GOROUTINE = 1
};

struct pt_regs {
	unsigned long r14;
	unsigned long orig_ax;
} KERNEL_TYPE;

#define GOROUTINE_IN(regs) ((regs)->r14)
#define SYSCALL_IN(regs) ((int)(regs)->orig_ax)
#elif defined(__TARGET_ARCH_arm64)
enum {
	ARG0,
	ARG1,
	ARG2,
	ARG3,
	ARG4,
	ARG5,
	GOROUTINE = 28
};

struct pt_regs {
	u64 regs[31];
	int syscallno;
} KERNEL_TYPE;

#define GOROUTINE_IN(saved) ((saved)->regs[GOROUTINE])
#define SYSCALL_IN(saved) ((saved)->syscallno)
#else
#error "only amd64 and arm64 are supported"
#endif

static void *(*const map_lookup)(void *map, const void *key) = (void *)1;
static long (*const map_update)(void *map, const void *key, const void *value, u64 flags) = (void *)2;
static long (*const map_delete)(void *map, const void *key) = (void *)3;
static u64 (*const now_ns)(void) = (void *)5;
static u64 (*const current_pid_tgid)(void) = (void *)14;
static u64 (*const current_task_address)(void) = (void *)35;
static long (*const read_user)(void *to, u32 size, u64 from) = (void *)112;
static long (*const read_kernel)(void *to, u32 size, u64 from) = (void *)113;
static long (*const ringbuf_output)(void *ring, void *data, u64 size, u64 flags) = (void *)130;
static struct task_struct *(*const current_task)(void) = (void *)158;
static struct pt_regs *(*const task_regs)(struct task_struct *task) = (void *)175;

#define ADD(counter, amount) ((void)__sync_fetch_and_add(&(counter), amount))

// BOUNDED makes the compiler test the very register that then indexes an array, as the verifier requires.
#define BOUNDED(index, limit)                                                                                          \
	({                                                                                                             \
		asm volatile("" : "+r"(index));                                                                        \
		(index) < (limit);                                                                                     \
	})

INLINE u64 least(u64 a, u64 b) {
	return a < b ? a : b;
}

INLINE u64 greatest(u64 a, u64 b) {
	return a > b ? a : b;
}

// elapsed allows for readings that two processors took in the other order.
INLINE u64 elapsed(u64 from, u64 to) {
	return to > from ? to - from : 0;
}
