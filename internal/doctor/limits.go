package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

const (
	// With fewer, the descriptors that are kept for storage leave none for clients.
	leastDescriptors = 64
	// A thousand partitions and ten thousand clients, and the eighth that is kept for storage.
	wantedDescriptors = 16 << 10
	// The logs map up to 16 Ki files, and the runtime needs its share.
	wantedMappings = 32 << 10
	// After a restart all clients connect at once.
	wantedBacklog = 1024
	// The budgets for frames, answers, sessions and the cleaner come to about 380 MiB.
	wantedMemoryBytes = 512 << 20
)

func (e *exam) checkLimits() {
	e.checkDescriptors()
	e.checkSysctl("mappings", "vm.max_map_count", wantedMappings, 65530, "a broker with many busy partitions can run out of mappings")
	e.checkSysctl("backlog", "net.core.somaxconn", wantedBacklog, 4096, "clients that connect together, as after a restart, are dropped and must try again")
	e.checkMemory()
}

// subject is the process whose limits count: the broker if it runs, and otherwise this one.
func (e *exam) subject() (_ procfs.Proc, name string, _ error) {
	if e.broker != nil {
		return e.broker.Proc, "the running broker", nil
	}
	proc, err := procfs.NewFS(filepath.Join(e.root, "proc"))
	if err != nil {
		return procfs.Proc{}, "", err
	}
	self, err := proc.Self()
	return self, "a broker started from here", err
}

func (e *exam) checkDescriptors() {
	const (
		check = "descriptors"
		fix   = "raise the hard limit, and restart: LimitNOFILE=1048576 in the unit, --ulimit nofile=1048576 for a container, or nofile in /etc/security/limits.conf"
	)
	var limits procfs.ProcLimits
	subject, who, err := e.subject()
	if err == nil {
		limits, err = subject.Limits()
	}
	if err != nil {
		e.warn(check, fmt.Sprintf("the limit cannot be read: %v", err), "mount /proc")
		return
	}
	limit, used := limits.OpenFiles, uint64(0)
	if e.broker != nil {
		used = uint64(len(e.broker.open))
	} else if e.service != nil {
		if ofUnit, limited := e.service.limit("LimitNOFILE"); limited {
			limit, who = ofUnit, "penstock.service"
		}
	}
	switch message := fmt.Sprintf("%s may open %d files and connections", who, limit); {
	case limit < leastDescriptors:
		e.fail(check, message+", which leaves none for clients", fix)
	case used > limit/4*3:
		e.warn(check, fmt.Sprintf("%s and has %d; at seven eighths it refuses clients", message, used), fix)
	case limit < wantedDescriptors:
		e.warn(check, message+"; each client and each active partition takes one", fix)
	default:
		e.pass(check, message)
	}
}

func (e *exam) checkSysctl(check, name string, least, advised uint64, harm string) {
	switch value, err := e.readNumber("proc/sys", strings.ReplaceAll(name, ".", "/")); {
	case err != nil:
		e.warn(check, fmt.Sprintf("%s cannot be read: %v", name, err), fmt.Sprintf("see that it is at least %d on the host", least))
	case value < least:
		e.warn(check, fmt.Sprintf("%s is %d, so %s", name, value, harm),
			fmt.Sprintf("run 'sysctl -w %s=%d', and put that setting in /etc/sysctl.d/penstock.conf", name, advised))
	default:
		e.pass(check, fmt.Sprintf("%s is %d", name, value))
	}
}

func (e *exam) readNumber(path ...string) (uint64, error) {
	text, err := os.ReadFile(filepath.Join(e.root, filepath.Join(path...)))
	if err != nil {
		return 0, err
	}
	return strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
}

func (e *exam) checkMemory() {
	const check = "memory"
	var machine procfs.Meminfo
	proc, err := procfs.NewFS(filepath.Join(e.root, "proc"))
	if err == nil {
		machine, err = proc.Meminfo()
	}
	if err != nil || machine.MemTotalBytes == nil {
		e.warn(check, "/proc/meminfo cannot be read", "mount /proc")
		return
	}
	limitBytes, source, fix := *machine.MemTotalBytes, "the machine has", "give the machine 1 GiB or more"
	for _, capBytes := range e.memoryCaps() {
		if capBytes < limitBytes {
			limitBytes, source = capBytes, "the cgroup allows"
			fix = "allow 1 GiB or more, since the page cache counts too: MemoryMax and MemoryHigh in the unit, or --memory for a container"
		}
	}
	if message := source + " " + size(limitBytes); limitBytes < wantedMemoryBytes {
		e.warn(check, message+", and busy clients can make the broker hold about 400 MiB", fix)
	} else {
		e.pass(check, message)
	}
}

// memoryCaps returns each limit that is set, from the broker's cgroup up to the root.
func (e *exam) memoryCaps() (caps []uint64) {
	if e.broker == nil && e.service != nil {
		for _, name := range []string{"MemoryMax", "MemoryHigh"} {
			if capBytes, limited := e.service.limit(name); limited {
				caps = append(caps, capBytes)
			}
		}
		return caps
	}
	subject, _, err := e.subject()
	if err != nil {
		return nil
	}
	groups, _ := subject.Cgroups()
	for _, group := range groups {
		files, mount := []string{"memory.max", "memory.high"}, "sys/fs/cgroup"
		if slices.Contains(group.Controllers, "memory") {
			files, mount = []string{"memory.limit_in_bytes"}, "sys/fs/cgroup/memory"
		} else if group.HierarchyID != 0 {
			continue
		}
		for dir, above := filepath.Join("/", group.Path), ""; dir != above; dir, above = filepath.Dir(dir), dir {
			for _, file := range files {
				if capBytes, err := e.readNumber(mount, dir, file); err == nil { // "max" is no number
					caps = append(caps, capBytes)
				}
			}
		}
	}
	return caps
}
