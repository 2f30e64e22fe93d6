//go:build !race

package profile

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

// asUser goes before a command that is to run without privileges.
func asUser(id string) []string {
	return []string{"setpriv", "--reuid", id, "--regid", id, "--clear-groups", "--inh-caps=-all", "--pdeathsig", "SIGKILL"}
}

// release is a stripped binary, in a directory that anybody may use.
type release struct{ dir, binary string }

// TestCommand is one test so that its parts share the binary.
func TestCommand(t *testing.T) {
	requireProbes(t)
	dir, err := os.MkdirTemp("", "penstock-profile-") //nolint:usetesting // other users could not reach t.TempDir
	if err == nil {
		defer os.RemoveAll(dir)
		err = os.Chmod(dir, 0o777)
	}
	r := release{dir, filepath.Join(dir, "penstock")}
	if err == nil {
		err = harness.BuildPenstockAt(t.Context(), r.binary, "-ldflags=-s -w")
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Run("profiles a stripped, unprivileged broker", r.testWhole)
	t.Run("leaves nothing when killed", r.testKilled)
	t.Run("says what is missing and shows the rest", r.testMissing)
	t.Run("reads metrics over mutual TLS", r.testAdminTLS)
	t.Run("finds the broker in a PID namespace", r.testNamespace)
	t.Run("blames a CPU hog", r.testHog)
	t.Run("ends with the broker", r.testBrokerExit)
	t.Run("refuses bad input", r.testBadInput)
}

// served is a broker with a connection that has written to a topic.
type served struct {
	*harness.Process
	produce func(count int)
}

func (r release) serve(t *testing.T, wrapper ...string) served {
	t.Helper()
	return r.serveWith(t, nil, wrapper)
}

func (r release) serveWith(t *testing.T, args, wrapper []string) served {
	t.Helper()
	dir := filepath.Join(r.dir, brokertest.UniqueName("data"))
	if err := errors.Join(os.Mkdir(dir, 0o777), os.Chmod(dir, 0o777)); err != nil {
		t.Fatal(err)
	}
	process, err := harness.StartPenstock(t.Context(), harness.PenstockOptions{
		Binary: r.binary, DataDir: dir, Args: append(args, "--reactors", "1"), Wrapper: wrapper,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(process.Kill)
	b := brokertest.Remote(t, process)
	topic, conn := b.CreateTopic(1), b.Dial()
	conn.Append(topic, "first")
	return served{process, func(count int) {
		for range count {
			conn.Append(topic, "value")
		}
	}}
}

// profiler is "penstock profile" with its probes in place.
type profiler struct {
	*harness.Child
	t       *testing.T
	output  bytes.Buffer
	notices string
}

func (r release) profile(t *testing.T, wrapper []string, args ...string) *profiler {
	t.Helper()
	p := &profiler{t: t}
	notices, into, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = notices.Close() })
	cmd := harness.Command(slices.Concat(wrapper, []string{r.binary, "profile", "--duration", "0"}, args)...)
	cmd.Stdout, cmd.Stderr = &p.output, into
	p.Child, err = harness.StartChild(cmd)
	if err := errors.Join(err, into.Close()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	for lines := bufio.NewScanner(notices); lines.Scan(); {
		if p.notices += lines.Text() + "\n"; strings.Contains(lines.Text(), "profiling process") {
			return p
		}
	}
	t.Fatalf("the profiler did not start:\n%s", p.notices)
	return nil
}

func (p *profiler) wait() string {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), patience)
	defer cancel()
	if state, err := p.Wait(ctx); err != nil || !state.Success() {
		p.t.Fatalf("the profiler ended with %v, %v", state, err)
	}
	return p.output.String()
}

func (p *profiler) report() *report.Report {
	p.t.Helper()
	var r report.Report
	if err := json.Unmarshal([]byte(p.wait()), &r); err != nil {
		p.t.Fatal(err)
	}
	return &r
}

// finish interrupts the profiler once the broker is done with earlier requests, which it is when it has answered another.
func (p *profiler) finish(b served) *report.Report {
	p.t.Helper()
	brokertest.Remote(p.t, b.Process).DialNative()
	p.Signal(syscall.SIGINT)
	return p.report()
}

func pidOf(b served) []string { return []string{"--pid", strconv.Itoa(b.PID())} }

func (r release) testWhole(t *testing.T) {
	b, page := r.serve(t, asUser("65534")...), filepath.Join(r.dir, "report.html")
	p := r.profile(t, nil, append(pidOf(b), "--json", "--sample", "1", "--slow", "1ns", "--html", page)...)
	b.produce(50)
	got := p.finish(b)
	if op := operationIn(got, report.Kafka, "Produce"); op.Total.Count != 50 || stageIn(op, report.Append).Count != 50 || len(got.Unavailable) > 0 {
		t.Errorf("50 requests gave %+v, without %+v", op, got.Unavailable)
	}
	if len(got.Reactors) != 1 || got.Reactors[0].Syscalls.Count < 100 || got.Slow.Count < 50 || got.Method.ProbeCost <= 0 {
		t.Errorf("reactors %+v, %d slow, method %+v", got.Reactors, got.Slow.Count, got.Method)
	}
	if html, err := os.ReadFile(page); err != nil || !bytes.Contains(html, []byte(brokertest.ClientID)) {
		t.Errorf("the page has %d bytes and no slow request: %v", len(html), err)
	}
	if text := r.profile(t, nil, append(pidOf(b), "--duration", "1ms")...).wait(); !strings.Contains(text, "process "+strconv.Itoa(b.PID())) {
		t.Errorf("the text is\n%s", text)
	}
}

// stubOf returns the running broker's code from the marker to the last switch.
func stubOf(t *testing.T, b served) (marker byte, switches []byte) {
	t.Helper()
	p, err := openProcess(procRoot, b.PID())
	if err != nil {
		t.Fatal(err)
	}
	maps, err := os.ReadFile(filepath.Join(p.dir, "maps"))
	if err != nil {
		t.Fatal(err)
	}
	// The code is at the start of the file. The kernel may map a uprobe's trampoline below it.
	code := regexp.MustCompile(`(?m)^.* r-xp .*/penstock$`).Find(maps)
	var base int64
	memory, err := os.Open(filepath.Join(p.dir, "mem"))
	if _, scanErr := fmt.Sscanf(string(code), "%x-", &base); err != nil || scanErr != nil {
		t.Fatal(err, scanErr)
	}
	defer memory.Close()
	code = make([]byte, p.sites.Switch(16)-p.sites.Marker)
	if _, err := memory.ReadAt(code, base+int64(p.sites.Marker)); err != nil {
		t.Fatal(err)
	}
	return code[0], code[p.sites.Switch(0)-p.sites.Marker:]
}

func (r release) testKilled(t *testing.T) {
	b := r.serve(t)
	markerBefore, switchesBefore := stubOf(t, b)
	p := r.profile(t, nil, append(pidOf(b), "--sample", "1")...)
	b.produce(10)
	if marker, switches := stubOf(t, b); marker == markerBefore || bytes.Equal(switches, switchesBefore) {
		t.Fatalf("with the profiler attached the marker starts with %x and the switches are % x", marker, switches)
	}
	var programs []ebpf.ProgramID
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", p.PID()))
	for _, path := range descriptors {
		info, _ := os.ReadFile(path)
		if found := regexp.MustCompile(`prog_id:\s+(\d+)`).FindSubmatch(info); found != nil {
			id, _ := strconv.Atoi(string(found[1]))
			programs = append(programs, ebpf.ProgramID(id))
		}
	}
	if len(programs) < 8 {
		t.Fatalf("the profiler holds only the programs %v", programs)
	}

	p.Kill()
	brokertest.Eventually(t, "the code is as it was", func() bool {
		marker, switches := stubOf(t, b)
		return marker == markerBefore && bytes.Equal(switches, switchesBefore)
	})
	for _, id := range programs {
		brokertest.Eventually(t, "the programs are gone", func() bool {
			program, err := ebpf.NewProgramFromID(id)
			if err == nil {
				_ = program.Close()
			}
			return errors.Is(err, os.ErrNotExist)
		})
	}
	again := r.profile(t, nil, append(pidOf(b), "--json", "--sample", "1")...)
	b.produce(10)
	if got := operationIn(again.finish(b), report.Kafka, "Produce").Total.Count; got != 10 {
		t.Errorf("the next profiler counted %d of 10", got)
	}
}

// without goes before a command that is to find a directory empty.
func without(dir string) []string {
	return []string{"unshare", "--mount", "sh", "-c", `mount -t tmpfs none "$0" && exec "$@"`, dir}
}

func (r release) testMissing(t *testing.T) {
	b := r.serve(t, asUser("65534")...)
	for _, tc := range []struct {
		wrapper   []string
		says      []string
		hasStages bool
	}{
		{asUser("65534"), []string{"lacks CAP_SYS_ADMIN (for eBPF and uprobes);", "sudo penstock profile --pid " + strconv.Itoa(b.PID())}, false},
		{asUser("65533"), []string{"CAP_SYS_ADMIN", "and CAP_SYS_PTRACE"}, false},
		{without("/sys"), []string{"no uprobes", "CONFIG_UPROBE_EVENTS=y"}, false},
		{without("/sys/kernel/btf"), []string{"/sys/kernel/btf/vmlinux", "CONFIG_DEBUG_INFO_BTF=y"}, true},
	} {
		p := r.profile(t, tc.wrapper, append(pidOf(b), "--json", "--sample", "1")...)
		b.produce(20)
		got := p.finish(b)
		for _, words := range tc.says {
			if !strings.Contains(p.notices, words) || len(got.Unavailable) != 1 {
				t.Errorf("%v: want one gap, with %q, and got\n%s", tc.wrapper, words, p.notices)
			}
		}
		if op := operationIn(got, report.Kafka, "Produce"); op.Total.Count != 20 || op.Total.Sum <= 0 || (len(op.Stages) > 0) != tc.hasStages {
			t.Errorf("%v: 20 requests gave %+v", tc.wrapper, op)
		}
		if len(got.Reactors) != 1 || got.Reactors[0].Index != report.AllThreads {
			t.Errorf("%v: the kernel's part is %+v", tc.wrapper, got.Reactors)
		}
	}
}

func (r release) testAdminTLS(t *testing.T) {
	authority, noProbes := certstest.NewAuthority(t), without("/sys")
	own, caller := authority.Issue("broker", "127.0.0.1"), authority.Issue("ann")
	b := r.serveWith(t, []string{"--admin-cert", own.CertFile, "--admin-key", own.KeyFile, "--admin-ca", authority.CAFile}, nil)
	p := r.profile(t, noProbes, append(pidOf(b), "--json", "--admin", b.AdminAddr, "--tls-ca", authority.CAFile, "--tls-cert", caller.StoreFile)...)
	b.produce(20)
	if op := operationIn(p.finish(b), report.Kafka, "Produce"); op.Total.Count != 20 {
		t.Errorf("20 requests gave %+v after\n%s", op, p.notices)
	}
	if p = r.profile(t, noProbes, append(pidOf(b), "--json")...); !strings.Contains(p.notices, "--tls-ca") {
		t.Errorf("without TLS, the profiler said\n%s", p.notices)
	}
}

// Only in a namespace of its own can the profiler be left to choose, as the machine may have other brokers.
func (r release) testNamespace(t *testing.T) {
	b := r.serve(t, "unshare", "--pid", "--mount-proc", "--kill-child")
	enter := []string{"nsenter", "--target", strconv.Itoa(b.PID()), "--mount", fmt.Sprintf("--pid=/proc/%d/ns/pid_for_children", b.PID())}
	p := r.profile(t, enter, "--json", "--duration", "500ms")
	for p.Running() {
		b.produce(1)
	}
	got := p.report()
	if got.Broker.PID != 1 || operationIn(got, report.Kafka, "Produce").Total.Count == 0 || len(got.Reactors) != 1 {
		t.Fatalf("got %+v", got)
	}
	if reactor := got.Reactors[0]; reactor.Syscalls.Count == 0 || reactor.Runnable.Count == 0 {
		t.Errorf("the tracepoints saw %+v and %+v", reactor.Syscalls, reactor.Runnable)
	}
}

func (r release) testHog(t *testing.T) {
	var usable, shared unix.CPUSet
	if err := unix.SchedGetaffinity(0, &usable); err != nil {
		t.Fatal(err)
	}
	core := 0
	for !usable.IsSet(core) {
		core++
	}
	shared.Set(core)
	// A batch process does not take the processor just because it has woken.
	b := r.serve(t, "taskset", "--cpu-list", strconv.Itoa(core), "chrt", "--batch", "0")
	p := r.profile(t, nil, append(pidOf(b), "--json", "--sample", "1", "--slow", "300us")...)

	hogging, stop := context.WithCancel(t.Context())
	defer stop()
	go func() {
		runtime.LockOSThread() // for good, so that the thread ends with its affinity
		_ = unix.SchedSetaffinity(0, &shared)
		for hogging.Err() == nil {
			continue
		}
	}()
	for held, began := 0, time.Now(); held < 100 && time.Since(began) < patience; {
		sent := time.Now()
		if b.produce(1); time.Since(sent) > time.Millisecond {
			held++
		}
	}
	stop()

	// The reactor loses the processor before it reads a request or, if the client runs on that core, as the answer wakes it.
	got, blamed, atEitherEnd := p.finish(b), 0, 0
	for _, slow := range got.Slow.Requests {
		if slow.Cause == report.Runnable {
			blamed++
		}
		if slow.Cause == report.Runnable && (slow.Stage == report.Queue || slow.Stage == report.Write) {
			atEitherEnd++
		}
	}
	t.Logf("%d of the slowest %d are blamed on the wait for a processor, %d of them while queued or writing", blamed, len(got.Slow.Requests), atEitherEnd)
	if atEitherEnd < 10 || blamed < len(got.Slow.Requests)*2/3 {
		t.Errorf("the slow requests are %+v", got.Slow.Requests)
	}
	if reactor := got.Reactors[0]; reactor.Runnable.Sum < reactor.Busy/2 {
		t.Errorf("the reactor was runnable for %v of %v", reactor.Runnable.Sum, reactor.Busy)
	}
}

func (r release) testBrokerExit(t *testing.T) {
	b := r.serve(t)
	p := r.profile(t, nil, append(pidOf(b), "--json", "--sample", "1")...)
	b.produce(5)
	if err := b.Stop(); err != nil {
		t.Fatal(err)
	}
	got := p.report()
	if operationIn(got, report.Kafka, "Produce").Total.Count != 5 || len(got.Unavailable) != 1 || got.Unavailable[0].Why != "the broker has exited" {
		t.Errorf("got %+v", got)
	}
}

func (r release) testBadInput(t *testing.T) {
	other, err := harness.StartChild(harness.Command("sleep", "600"))
	if err != nil {
		t.Fatal(err)
	}
	defer other.Kill()
	pid := strings.Join(pidOf(r.serve(t)), " ")
	for args, want := range map[string]string{
		"--pid " + strconv.Itoa(other.PID()): "is not a Penstock broker: it has no Penstock markers",
		"--pid 99999999":                     "there is no process 99999999",
		pid + " --sample 100":                "auto or a power of two from 1 to 16384",
		pid + " --slow 0":                    "--slow is 0s and must be above 0",
		pid + " --duration -1s":              "cannot be negative",
		pid + " --html " + r.dir + "/no/way": "--html: open",
	} {
		_, stderr, err := harness.Run(t.Context(), harness.Command(append([]string{r.binary, "profile"}, strings.Fields(args)...)...))
		if err == nil || !strings.Contains(stderr, want) {
			t.Errorf("%s: got %v and %q, want %q", args, err, stderr, want)
		}
	}
}
