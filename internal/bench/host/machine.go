package host

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"
)

// Hardware describes the processor and the memory.
func Hardware() (string, error) {
	memoryBytes, err := bytesField("/proc/meminfo", "MemTotal")
	if err != nil {
		return "", err
	}
	model, err := field("/proc/cpuinfo", "model name")
	if err != nil {
		model = "unnamed processor" // arm64 kernels give no name
	}
	description := fmt.Sprintf("%s (%s), %d CPUs, %.0f GiB", model, runtime.GOARCH, runtime.NumCPU(), float64(memoryBytes)/(1<<30))
	if flags, _ := field("/proc/cpuinfo", "flags"); strings.Contains(flags, "hypervisor") {
		description += ", a virtual machine"
	}
	return description, nil
}

// Kernel returns the name and release of the running kernel.
func Kernel() (string, error) {
	var name unix.Utsname
	err := unix.Uname(&name)
	return "Linux " + unix.ByteSliceToString(name.Release[:]), err
}

// CongestionControl returns TCP's default algorithm. It matters on loopback too: BBR paces its sends with timers.
func CongestionControl() (string, error) {
	name, err := os.ReadFile("/proc/sys/net/ipv4/tcp_congestion_control")
	return strings.TrimSpace(string(name)), err
}

// Filesystem returns the type of the filesystem that holds dir, an absolute path.
func Filesystem(dir string) (string, error) {
	dir, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	mounts, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return "", err
	}
	var deepest, kind string
	for line := range strings.Lines(string(mounts)) {
		fields := strings.Fields(line) // device, mount point, type, ...
		point := strings.TrimSuffix(fields[1], "/") + "/"
		if strings.HasPrefix(dir+"/", point) && len(point) >= len(deepest) {
			deepest, kind = point, fields[2]
		}
	}
	return kind, nil
}

// field finds the first line of the form "name: value" in a file.
func field(path, name string) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value), nil
		}
	}
	return "", fmt.Errorf("%s has no %s line", path, name)
}

func bytesField(path, name string) (int64, error) {
	value, err := field(path, name)
	if err != nil {
		return 0, err
	}
	var kibibytes int64
	if _, err := fmt.Sscanf(value, "%d kB", &kibibytes); err != nil {
		return 0, fmt.Errorf("%s of %s: %w", name, path, err)
	}
	return kibibytes << 10, nil
}
