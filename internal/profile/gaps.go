package profile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/profile/report"
)

// What a report can lack.
const (
	stagesLost   = "Stages, slow requests, protocol overhead and each reactor's time"
	reactorsLost = "Each reactor's time, and the kernel's part in slow requests"
	arrivalLost  = "The wait between a request's arrival and its read"
	faultsLost   = "Time in page faults"
)

// uprobeSource is how a uprobe is had that ends with its descriptor. One made
// through tracefs would outlive a profiler that is killed.
const uprobeSource = "/sys/bus/event_source/devices/uprobe/type"

func missingForMarkers(broker *process) (gaps []report.Gap) {
	if missing := missingCapabilities(broker); len(missing) > 0 {
		gaps = append(gaps, report.Gap{
			What: stagesLost, Why: "this process lacks " + strings.Join(missing, " and "),
			Remedy: fmt.Sprintf("run it as root: sudo penstock profile --pid %d; the broker itself needs no privileges", broker.pid),
		})
	}
	if _, err := os.Stat(uprobeSource); err != nil {
		gaps = append(gaps, report.Gap{
			What: stagesLost, Why: "the kernel offers no uprobes: " + uprobeSource + " is missing",
			Remedy: "boot a kernel with CONFIG_UPROBE_EVENTS=y or, in a container, mount /sys",
		})
	}
	return gaps
}

func missingCapabilities(broker *process) (missing []string) {
	var sets [2]unix.CapUserData
	_ = unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) // then it has none
	// Older kernels are content with CAP_BPF and CAP_PERFMON. If this one is not, attaching says so.
	has := func(capability int) bool { return sets[capability/32].Effective&(1<<(capability%32)) != 0 }
	if !has(unix.CAP_SYS_ADMIN) && (!has(unix.CAP_BPF) || !has(unix.CAP_PERFMON)) {
		missing = append(missing, "CAP_SYS_ADMIN (for eBPF and uprobes)")
	}
	if errors.Is(broker.siteErr, fs.ErrPermission) {
		missing = append(missing, "CAP_SYS_PTRACE (to read another user's program)")
	}
	return missing
}

func btfGap(err error) report.Gap {
	return report.Gap{
		What:   "Each reactor's time, the kernel's part in slow requests, and the wait before a request is read",
		Why:    fmt.Sprintf("the kernel's BTF, /sys/kernel/btf/vmlinux, cannot be read: %v", err),
		Remedy: "boot a kernel with CONFIG_DEBUG_INFO_BTF=y or, in a container, mount /sys/kernel/btf",
	}
}

func refusedGap(what, step string, err error) report.Gap {
	remedy := "use Linux 5.15 or later, with CONFIG_BPF_SYSCALL=y, CONFIG_BPF_EVENTS=y and CONFIG_FTRACE_SYSCALLS=y"
	if errors.Is(err, fs.ErrPermission) {
		remedy = "run as the host's root, with CAP_SYS_ADMIN; seccomp, a security module or the kernel's lockdown may also forbid it"
	}
	return report.Gap{What: what, Why: fmt.Sprintf("the kernel did not %s: %v", step, err), Remedy: remedy}
}

func metricsGap(err error) report.Gap {
	return report.Gap{
		What: "Counts and latencies", Why: fmt.Sprintf("the broker's metrics cannot be read: %v", err),
		Remedy: "name the broker's admin port with --admin, and add --tls-ca if it has TLS",
	}
}
