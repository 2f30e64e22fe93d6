package doctor

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/penstock-broker/penstock/internal/datadir"
)

// process is one whose descriptors this user may list.
type process struct {
	procfs.Proc
	// open has what each descriptor links to in /proc.
	open []string
}

func findProcess(wanted func(*process) bool) *process {
	all, _ := procfs.AllProcs()
	for _, candidate := range all {
		if open, err := candidate.FileDescriptorTargets(); err == nil {
			if p := (&process{candidate, open}); wanted(p) {
				return p
			}
		}
	}
	return nil
}

// findBroker looks for the process that has a data directory's lock file open.
// Trying the lock instead could turn away a broker that is just starting.
func findBroker(dataDir string) *process {
	lock, err := os.Stat(datadir.LockPath(dataDir))
	if err != nil {
		return nil
	}
	return findProcess(func(p *process) bool {
		return slices.ContainsFunc(p.open, func(target string) bool {
			if filepath.Base(target) != lock.Name() {
				return false
			}
			// Through its own root, since it may have other mounts.
			held, err := os.Stat(fmt.Sprintf("/proc/%d/root%s", p.PID, target))
			return err == nil && os.SameFile(held, lock)
		})
	})
}

func (p *process) holds(s socket) bool {
	return slices.Contains(p.open, fmt.Sprintf("socket:[%d]", s.inode))
}

func describeProcess(pid int) string {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid))
	return fmt.Sprintf("process %d (%s)", pid, strings.TrimSpace(string(name)))
}

func userName(uid int) string {
	if account, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return account.Username
	}
	return strconv.Itoa(uid)
}
