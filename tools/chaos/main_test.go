//go:build chaos

package chaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

var (
	firstSeed   = flag.Uint64("seed", 1, "the first run's seed")
	runs        = flag.Uint64("runs", 1, "how many runs to make, each with the next seed and a new cluster")
	brokerCount = flag.Int("brokers", 3, "size of the cluster: 3 to 9")
	faultNames  = flag.String("faults", "", "comma-separated faults to inject in this order, with + between two that overlap (default: all, shuffled)")
	binary      = flag.String("penstock", "", "path of the binary (default: build this checkout)")
	keepDir     = flag.String("keep", os.TempDir(), "where a failed run leaves its logs and data; empty for nowhere")
	planted     = flag.Bool("planted", false, "check that planted bugs are caught")
)

const (
	// isolatedVariable tells the test binary that it has been started again in namespaces of its own.
	isolatedVariable = "PENSTOCK_CHAOS_ISOLATED"
	// scratchDir gets a tmpfs that only these namespaces see, and that ends with them.
	scratchDir = "/dev/shm"
)

// TestMain moves the tests to a new network namespace and a new mount
// namespace. Nothing that they set up is visible outside, and the kernel
// removes all of it when the last process ends, however that happens.
func TestMain(m *testing.M) {
	flag.Parse()
	var code int
	var err error
	if os.Getenv(isolatedVariable) == "" {
		code, err = runIsolated(m)
	} else if err = furnish(); err == nil {
		code = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		code = 1
	}
	os.Exit(code)
}

// errNotIsolated is why the tests cannot run, if they cannot.
var errNotIsolated error

func runIsolated(m *testing.M) (code int, err error) {
	ctx := context.Background()
	if *binary == "" { // out here, where modules can be fetched
		if *binary, err = harness.BuildPenstock(ctx); err != nil {
			return 0, err
		}
	}
	cmd := harness.Command(append(os.Args, "-penstock", *binary)...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), isolatedVariable+"=1"), os.Stdout, os.Stderr
	cmd.SysProcAttr.Unshareflags = syscall.CLONE_NEWNET | syscall.CLONE_NEWNS
	child, err := harness.StartChild(cmd)
	if errors.Is(err, syscall.EPERM) {
		errNotIsolated = err
		return m.Run(), nil
	}
	if err != nil {
		return 0, err
	}
	state, err := child.Wait(ctx)
	return state.ExitCode(), err
}

func furnish() error {
	// Should the variable be set by mistake, the host's network and mounts must stay as they are.
	for _, kind := range []string{"net", "mnt"} {
		own, ownErr := os.Readlink("/proc/self/ns/" + kind)
		parents, parentsErr := os.Readlink(fmt.Sprintf("/proc/%d/ns/%s", os.Getppid(), kind))
		if err := errors.Join(ownErr, parentsErr); err != nil {
			return err
		}
		if own == parents {
			return fmt.Errorf("%s is set, but the process has no namespaces of its own", isolatedVariable)
		}
	}
	if err := syscall.Mount("chaos", scratchDir, "tmpfs", 0, ""); err != nil {
		return fmt.Errorf("mount a tmpfs on %s: %w", scratchDir, err)
	}
	// A run that is started from here gets namespaces of its own again.
	return os.Unsetenv(isolatedVariable)
}

// scratch is t.TempDir in memory, and leaves nothing behind even if the test is killed.
func scratch(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp(scratchDir, "") //nolint:usetesting // see above
	fixture.Must(t, "make a directory", err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func requireIsolation(t *testing.T) {
	t.Helper()
	if errNotIsolated == nil {
		return
	}
	if os.Getenv("PENSTOCK_TEST_REQUIRE_ROOT") != "" {
		t.Fatalf("PENSTOCK_TEST_REQUIRE_ROOT is set, but no namespace can be made: %v", errNotIsolated)
	}
	t.Skipf("needs root to make namespaces: %v", errNotIsolated)
}
