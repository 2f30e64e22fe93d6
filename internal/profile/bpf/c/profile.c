// The profiler's eBPF programs. After a change, run "make bpf".
#include "requests.h"

// The kernel lets only programs under a licence that is compatible with its own read memory.
char licence[] SEC("license") = "Dual MIT/GPL";

// These put the constants into the object's BTF, from which bpf2go makes Go's.
SETTING enum event event_type;
SETTING enum text text_type;
SETTING enum stage stage_type;
SETTING enum state state_type;
SETTING enum call_slots call_slots_type;
SETTING enum histogram_shape histogram_shape_type;
SETTING enum limits limits_type;
