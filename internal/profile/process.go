package profile

import (
	"bytes"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/penstock-broker/penstock/internal/probe"
)

const procRoot = "/proc"

// process is a broker as /proc shows it.
type process struct {
	pid  int
	dir  string
	args []string
	// sites are positions in the executable file. siteErr says why they could not be read.
	sites   probe.Sites
	siteErr error
	// startTicks tells it from a later process with the same id.
	startTicks uint64
}

func findBroker(root string, pid int) (*process, error) {
	if pid != 0 {
		return openProcess(root, pid)
	}
	entries, err := os.ReadDir(root)
	if err != nil {
		return nil, err
	}
	var found []*process
	var descriptions []string
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || !serves(readArgs(filepath.Join(root, entry.Name()))) {
			continue
		}
		if p, err := openProcess(root, pid); err == nil || errors.Is(err, probe.ErrOtherVersion) {
			found, descriptions = append(found, p), append(descriptions, fmt.Sprintf("%d (%s)", pid, p.flag("kafka-listen", "default port")))
		}
	}
	switch len(found) {
	case 0:
		return nil, errors.New("no running broker was found; start one with penstock serve, or name its process with --pid")
	case 1:
		return openProcess(root, found[0].pid)
	default:
		return nil, fmt.Errorf("%d brokers are running; choose one with --pid: %s", len(found), strings.Join(descriptions, ", "))
	}
}

func serves(args []string) bool { return len(args) > 1 && args[1] == "serve" }

func readArgs(dir string) []string {
	line, _ := os.ReadFile(filepath.Join(dir, "cmdline")) // a process that has gone has none
	return strings.Split(strings.TrimSuffix(string(line), "\x00"), "\x00")
}

// openProcess returns what it could learn of the process even with an error.
func openProcess(root string, pid int) (*process, error) {
	p := &process{pid: pid, dir: filepath.Join(root, strconv.Itoa(pid))}
	status, err := readStat(p.dir)
	if err != nil || status.exited {
		return p, fmt.Errorf("there is no process %d", pid)
	}
	p.startTicks, p.args = status.startTicks, readArgs(p.dir)
	p.sites, p.siteErr = readSites(p.executable())
	switch {
	case p.siteErr == nil:
		return p, nil
	case errors.Is(p.siteErr, probe.ErrOtherVersion):
		return p, fmt.Errorf("process %d: %w; profile it with its own binary, %s", pid, p.siteErr, p.executable())
	case !errors.Is(p.siteErr, fs.ErrPermission):
		return p, fmt.Errorf("process %d is not a Penstock broker: %w", pid, p.siteErr)
	case serves(p.args) && strings.Contains(filepath.Base(p.args[0]), "penstock"):
		return p, nil // another user's, so its name must do
	default:
		return p, fmt.Errorf("process %d does not look like a Penstock broker, and only its user and root may inspect it", pid)
	}
}

// executable names the file that the process runs, even if that has been
// replaced or lies in another mount namespace.
func (p *process) executable() string { return filepath.Join(p.dir, "exe") }

func (p *process) running() bool {
	status, err := readStat(p.dir)
	return err == nil && !status.exited && status.startTicks == p.startTicks
}

// flag returns the last value that the command line gives a flag.
func (p *process) flag(name, fallback string) string {
	for i, arg := range slices.Backward(p.args) {
		if value, ok := strings.CutPrefix(arg, "--"+name+"="); ok {
			return value
		}
		if arg == "--"+name && i+1 < len(p.args) {
			return p.args[i+1]
		}
	}
	return fallback
}

func readSites(path string) (probe.Sites, error) {
	file, err := elf.Open(path)
	if err != nil {
		return probe.Sites{}, err
	}
	defer file.Close()
	for _, segment := range file.Progs {
		if segment.Type != elf.PT_LOAD || segment.Flags&elf.PF_X == 0 {
			continue
		}
		code, err := io.ReadAll(segment.Open())
		if err != nil {
			return probe.Sites{}, err
		}
		if sites, err := probe.FindSites(code, int(segment.Off)); !errors.Is(err, probe.ErrNoMarkers) {
			return sites, err
		}
	}
	return probe.Sites{}, probe.ErrNoMarkers
}

// stat is part of /proc/PID/stat.
type stat struct {
	exited                             bool
	faults                             uint64
	userTicks, systemTicks, startTicks uint64
}

func readStat(dir string) (stat, error) {
	line, err := os.ReadFile(filepath.Join(dir, "stat"))
	if err != nil {
		return stat{}, err
	}
	// The second field is a name in brackets, which may hold anything.
	fields := strings.Fields(string(line[bytes.LastIndexByte(line, ')')+1:]))
	const first, state, minorFaults, majorFaults, user, system, start = 3, 3, 10, 12, 14, 15, 22 // as proc(5) numbers them
	if len(fields) <= start-first {
		return stat{}, fmt.Errorf("%s/stat has only %d fields", dir, len(fields))
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(fields[field-first], 10, 64) // the kernel wrote it
		return n
	}
	return stat{
		exited: fields[state-first] == "Z", faults: number(minorFaults) + number(majorFaults),
		userTicks: number(user), systemTicks: number(system), startTicks: number(start),
	}, nil
}
