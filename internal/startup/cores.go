package startup

import (
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

// usableCores is the cores that the process may run on, capped by its cgroups'
// CPU quota. Go's own default knows both, but never takes a quota below two.
func usableCores() int {
	return min(runtime.GOMAXPROCS(0), quotaCores(os.DirFS("/")))
}

// quotaCores returns the tightest quota from the process's cgroup up to the
// root, rounded up to whole cores.
func quotaCores(root fs.FS) int {
	cores := math.MaxInt
	for line := range strings.Lines(readKernelFile(root, "proc/self/cgroup")) {
		// Each line is ID:CONTROLLERS:PATH, without controllers for cgroup v2.
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) != 3 || (fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu")) {
			continue
		}
		for group := path.Join("/", fields[2]); ; group = path.Dir(group) {
			cores = min(cores, groupQuotaCores(root, path.Join("sys/fs/cgroup", fields[1], group)))
			if group == "/" {
				break
			}
		}
	}
	return cores
}

func groupQuotaCores(root fs.FS, dir string) int {
	text := readKernelFile(root, path.Join(dir, "cpu.max"))
	if text == "" {
		text = readKernelFile(root, path.Join(dir, "cpu.cfs_quota_us")) + " " + readKernelFile(root, path.Join(dir, "cpu.cfs_period_us"))
	}
	quotaText, periodText, _ := strings.Cut(text, " ")
	quota, _ := strconv.Atoi(quotaText) // "max" and -1 both mean no quota
	period, _ := strconv.Atoi(periodText)
	if quota <= 0 || period <= 0 {
		return math.MaxInt
	}
	return (quota + period - 1) / period
}

// readKernelFile returns "" for a file that cannot be read: most of these do not exist.
func readKernelFile(root fs.FS, name string) string {
	content, _ := fs.ReadFile(root, name)
	return strings.TrimSpace(string(content))
}
