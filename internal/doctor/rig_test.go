package doctor

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
	"unsafe"

	"github.com/spf13/pflag"
	"golang.org/x/net/dns/dnsmessage"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/startup"
)

// Tests alter threads for good, and /proc/self describes the first thread, so they must not get that one.
func init() { runtime.LockOSThread() }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// rig is an exam of a broker with the given flags. It has free ports, an empty directory and a DNS that knows no name.
func rig(t *testing.T, args ...string) *exam {
	t.Helper()
	set := pflag.NewFlagSet("", pflag.ContinueOnError)
	flags := startup.AddFlags(set)
	must(t, set.Parse(args))
	for name, value := range map[string]string{"data-dir": t.TempDir(), "admin-listen": "127.0.0.1:0", "native-listen": ""} {
		if !set.Changed(name) {
			must(t, set.Set(name, value))
		}
	}
	e := newExam(flags.Load([]string{"PENSTOCK_LISTENERS=PLAINTEXT://127.0.0.1:0"}))
	e.resolver, e.patience = &net.Resolver{PreferGo: true, Dial: emptyDNS}, time.Minute
	return e
}

func emptyDNS(context.Context, string, string) (net.Conn, error) {
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		const lengthBytes = 2
		query := make([]byte, 1024)
		n, _ := far.Read(query)
		var message dnsmessage.Message
		if n > lengthBytes && message.Unpack(query[lengthBytes:n]) == nil {
			message.Response, message.RCode = true, dnsmessage.RCodeNameError
			answer, _ := message.Pack()
			_, _ = far.Write(append([]byte{byte(len(answer) >> 8), byte(len(answer))}, answer...))
		}
	}()
	return near, nil
}

// want takes the findings so far, and checks that one of them has the status and the parts,
// in its message or its fix. If that status is OK, the check must have found nothing else.
func want(t *testing.T, e *exam, check string, status Status, parts ...string) {
	t.Helper()
	var seen []string
	found, spoiled := false, false
	for _, f := range e.findings {
		if (f.Fix == "") != (f.Status == OK) {
			t.Errorf("exactly the findings that are not ok need a fix: %+v", f)
		}
		text := f.Message + "; fix: " + f.Fix
		seen = append(seen, string(f.Status)+" "+f.Check+": "+text)
		matches := f.Check == check && f.Status == status
		for _, part := range parts {
			matches = matches && strings.Contains(text, part)
		}
		found, spoiled = found || matches, spoiled || f.Check == check && status == OK && f.Status != OK
	}
	if !found || spoiled {
		t.Errorf("want %s %s with %q, got (faults %v):\n%s", status, check, parts, e.plan.Faults, strings.Join(seen, "\n"))
	}
}

func requireRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		lack(t, "root")
	}
}

func lack(t *testing.T, what string) {
	t.Helper()
	if os.Getenv("PENSTOCK_TEST_REQUIRE_ROOT") != "" {
		t.Fatal("needs " + what)
	}
	t.Skip("needs " + what)
}

// onAlteredThread runs check on a thread that is altered first and ends afterwards.
func onAlteredThread(t *testing.T, alter func() error, check func()) {
	t.Helper()
	done := make(chan error)
	go func() {
		runtime.LockOSThread()
		err := alter()
		if err == nil {
			check()
		}
		done <- err
	}()
	if err := <-done; err != nil {
		lack(t, "to alter a thread: "+err.Error())
	}
}

// refusing makes a system call fail, as an older kernel, a container or a bad disk would.
func refusing(call uint32, with unix.Errno) func() error {
	return func() error {
		filter := []unix.SockFilter{
			{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // the call's number
			{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: call, Jf: 1},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(with)},
			{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		}
		if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
			return err
		}
		program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
		if _, _, failure := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(program))); failure != 0 {
			return failure
		}
		return nil
	}
}

// unprivileged drops root's rights, if the test has them.
func unprivileged() error {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return nil
	}
	if _, _, failure := unix.RawSyscall(unix.SYS_SETRESUID, nobody, nobody, nobody); failure != 0 {
		return failure
	}
	return nil
}

// ownNetwork gives the thread a network of its own, with only a loopback interface.
func ownNetwork() error {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return err
	}
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	request, _ := unix.NewIfreq("lo")
	request.SetUint16(unix.IFF_UP)
	return unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, request)
}

// fakeRoot stands for the settings that only the whole machine has.
func fakeRoot(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	must(t, os.MkdirAll(root+"/proc/1", 0o755))
	must(t, os.Symlink("1", root+"/proc/self"))
	for name, content := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755))
		must(t, os.WriteFile(filepath.Join(root, name), []byte(content), 0o644))
	}
	return root
}

func freeAddr(t *testing.T) string {
	t.Helper()
	address, err := harness.FreeAddr()
	must(t, err)
	return address
}
