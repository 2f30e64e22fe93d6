//go:build dist

package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	debianRelease  = "bookworm"
	debianPackages = "systemd,dbus,rpm,qemu-user,zsh"
)

// machine is a throwaway Debian that runs systemd, with no network but its own loopback.
type machine struct {
	t       *testing.T
	root    string
	cgroup  string
	initPID string // as the host counts
}

func requireTools(t *testing.T) {
	t.Helper()
	_, nspawnErr := exec.LookPath("systemd-nspawn")
	_, debootstrapErr := exec.LookPath("debootstrap")
	if os.Geteuid() == 0 && nspawnErr == nil && debootstrapErr == nil {
		return
	}
	const needs = "needs root, debootstrap and systemd-nspawn"
	if os.Getenv("PENSTOCK_TEST_REQUIRE_ROOT") != "" {
		t.Fatal(needs)
	}
	t.Skip(needs)
}

// pristineRoot returns a root file system that is downloaded once and never booted.
func pristineRoot(t *testing.T) string {
	t.Helper()
	cache, err := os.UserCacheDir()
	fixture.Must(t, "find the cache", err)
	root := filepath.Join(cache, "penstock", "debian-"+debianRelease+"-"+strings.ReplaceAll(debianPackages, ",", "-"))
	if _, err := os.Stat(root); err != nil {
		partial := root + ".partial"
		fixture.Must(t, "make room", errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o755)))
		onHost(t, "unshare", "--mount", "debootstrap", "--variant=minbase", "--include="+debianPackages, debianRelease, partial)
		onHost(t, "chroot", partial, "apt-get", "clean")
		fixture.Must(t, "keep the root", os.Rename(partial, root))
	}
	return root
}

func onHost(t *testing.T, argv ...string) string {
	t.Helper()
	printed, _, err := harness.Run(t.Context(), harness.Command(argv...))
	fixture.Must(t, "run", err)
	return printed
}

// boot starts a machine that sees the directory shared as /mnt.
func boot(t *testing.T, shared string) *machine {
	t.Helper()
	m := &machine{t: t, root: filepath.Join(t.TempDir(), "root"), cgroup: makeCgroup(t)}
	onHost(t, "cp", "--archive", pristineRoot(t), m.root)
	cgroup, err := os.Open(m.cgroup)
	fixture.Must(t, "open the cgroup", err)
	defer cgroup.Close()

	// nspawn gets a /run, a /proc and a cgroup tree of its own, so it needs no systemd on the host and leaves nothing there.
	nspawn := harness.Command("unshare", "--mount-proc", "--cgroup", "--pid", "--kill-child", "sh", "-ec",
		`mount -t tmpfs none /run; mount -t tmpfs none /sys/fs/cgroup; mount -t cgroup2 none /sys/fs/cgroup; exec "$@"`, "sh",
		"systemd-nspawn", "--boot", "--quiet", "--console=passive", "--register=no", "--keep-unit", "--link-journal=no",
		"--private-network", "--resolv-conf=off", "--machine=penstock-test", "--directory="+m.root, "--bind-ro="+shared+":/mnt")
	nspawn.SysProcAttr.UseCgroupFD, nspawn.SysProcAttr.CgroupFD = true, int(cgroup.Fd())
	nspawn.Stderr = os.Stderr
	child, err := harness.StartChild(nspawn)
	fixture.Must(t, "start systemd-nspawn", err)
	t.Cleanup(func() {
		if t.Failed() && m.initPID != "" {
			journal, _ := m.command("journalctl --no-pager --lines=60 --unit=penstock").CombinedOutput()
			t.Logf("the journal:\n%s", journal)
		}
		child.Kill()
	})
	fixture.Eventually(t, "the machine to boot", func() error {
		if !child.Running() {
			t.Fatal("systemd-nspawn has ended")
		}
		if m.initPID, err = m.firstProcess("init.scope"); err != nil {
			return err
		}
		_, err := m.try("systemctl --quiet is-active multi-user.target")
		return err
	})
	return m
}

// makeCgroup returns a cgroup that is emptied and removed when the test ends.
func makeCgroup(t *testing.T) string {
	t.Helper()
	parent := "/sys/fs/cgroup"
	if _, err := os.Stat(parent + "/unified"); err == nil {
		parent += "/unified"
	}
	dir, err := os.MkdirTemp(parent, "penstock-test") //nolint:usetesting // a cgroup is made in its own file system
	fixture.Must(t, "make a cgroup", err)
	t.Cleanup(func() {
		fixture.Must(t, "empty the cgroup", os.WriteFile(filepath.Join(dir, "cgroup.kill"), []byte("1"), 0))
		events, err := os.Open(filepath.Join(dir, "cgroup.events"))
		fixture.Must(t, "watch the cgroup", err)
		defer events.Close()
		for state := make([]byte, len("populated 1")); ; {
			if _, _ = events.ReadAt(state, 0); string(state) != "populated 1" {
				break
			}
			_, _ = unix.Poll([]unix.PollFd{{Fd: int32(events.Fd()), Events: unix.POLLPRI}}, 1000)
		}
		var groups []string
		_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.IsDir() {
				groups = append(groups, path)
			}
			return err
		})
		for _, group := range slices.Backward(groups) {
			fixture.Must(t, "remove the cgroup", os.Remove(group))
		}
	})
	return dir
}

// firstProcess returns the host's id for the first process of one of the machine's units.
func (m *machine) firstProcess(unit string) (string, error) {
	listed, err := os.ReadFile(filepath.Join(m.cgroup, "payload", unit, "cgroup.procs"))
	if pids := strings.Fields(string(listed)); len(pids) > 0 {
		return pids[0], nil
	}
	return "", errors.Join(fmt.Errorf("%s has no process", unit), err)
}

func (m *machine) command(script string) *exec.Cmd {
	cmd := harness.Command("nsenter", "--target", m.initPID, "--mount", "--uts", "--ipc", "--net", "--pid", "--cgroup", "--root", "--wd", "/bin/sh", "-ec", script)
	cmd.Env = []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin", "HOME=/root"}
	return cmd
}

func (m *machine) try(script string) (string, error) {
	printed, _, err := harness.Run(fixture.Context(m.t), m.command(script))
	return strings.TrimSpace(printed), err
}

// run runs a shell script as the machine's root, and ends the test if it fails.
func (m *machine) run(script string) string {
	m.t.Helper()
	printed, err := m.try(script)
	fixture.Must(m.t, "run", err)
	return printed
}

// want checks that a script succeeds and prints each of the parts.
func (m *machine) want(script string, parts ...string) {
	m.t.Helper()
	printed := m.run(script)
	for _, part := range parts {
		if !strings.Contains(printed, part) {
			m.t.Errorf("%s: no %q in:\n%s", script, part, printed)
		}
	}
}
