package netloop

import (
	"errors"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/uring"
)

func requireRing(t *testing.T) {
	t.Helper()
	if err := uring.Check(); err != nil && os.Getenv("PENSTOCK_TEST_REQUIRE_ROOT") != "" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
}

func TestEachNameGetsItsBackEnd(t *testing.T) {
	requireRing(t)
	for name, want := range map[IO]IO{IOAuto: IOUring, IOUring: IOUring, IOEpoll: IOEpoll} {
		f := start(t, Options{IO: name})
		f.roundTrip(f.dial(), frame(echo, []byte("hello")))
		if got := f.engine.IO(); got != want || f.logged("using epoll") {
			t.Errorf("%s runs on %s, want %s and no fallback", name, got, want)
		}
	}
	if _, err := Start(Options{IO: "kqueue"}); err == nil || !strings.Contains(err.Error(), "not auto, epoll or uring") {
		t.Errorf("an unknown name gave %v", err)
	}
}

// forbidRings does to this process what a container's default filter does.
func forbidRings(t *testing.T) {
	t.Helper()
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: unix.SYS_IO_URING_SETUP, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread() // the first call holds for one thread
	defer runtime.UnlockOSThread()
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		t.Fatal(err)
	}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(&program))); errno != 0 {
		t.Fatal(errno)
	}
}

func TestAForbiddenRingIsAnErrorOnlyIfAskedFor(t *testing.T) {
	// A filter cannot be taken off, so it gets a process of its own.
	const inChild = "PENSTOCK_TEST_FORBID_RINGS"
	if os.Getenv(inChild) == "" {
		child := harness.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
		child.Env = append(os.Environ(), inChild+"=1")
		if out, _, err := harness.Run(t.Context(), child); err != nil || !strings.Contains(out, "--- PASS") {
			t.Fatalf("%v\n%s", err, out)
		}
		return
	}
	forbidRings(t)
	if _, err := Start(Options{IO: IOUring}); !errors.Is(err, unix.EPERM) || !strings.Contains(err.Error(), "seccomp") {
		t.Errorf("asking for io_uring gave %v", err)
	}
	f := start(t, Options{IO: IOAuto})
	f.roundTrip(f.dial(), frame(echo, []byte("hello")))
	f.shutdown()
	if log := f.log.String(); f.engine.IO() != IOEpoll || strings.Count(log, "using epoll") != 1 || !strings.Contains(log, "seccomp") {
		t.Errorf("auto runs on %s, and logged %q", f.engine.IO(), log)
	}
}

func TestABurstBeyondTheRingsQueuesIsAnswered(t *testing.T) {
	f := start(t, Options{})
	conns := make([]net.Conn, 3*ringCompletions)
	for i := range conns {
		conns[i] = f.dial()
		f.roundTrip(conns[i], frame(echo, nil))
	}
	// Reactors that are held up find every socket ready at once.
	release := make(chan struct{})
	for _, l := range f.engine.loops {
		held := make(chan struct{})
		l.post(func() { close(held); <-release })
		<-held
	}
	request := func(i int) []byte { return frame(echo, []byte(strconv.Itoa(i))) }
	func() {
		defer close(release)
		for i, conn := range conns {
			f.send(conn, request(i))
		}
	}()
	for i, conn := range conns {
		f.expect(conn, request(i))
	}
}
