package profile

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindingTheBroker(t *testing.T) {
	root := t.TempDir()
	self, err := os.Executable() // it has markers
	if err != nil {
		t.Fatal(err)
	}
	add := func(pid, state, executable string, args ...string) {
		t.Helper()
		dir := filepath.Join(root, pid)
		if err := errors.Join(
			os.Mkdir(dir, 0o755), os.Symlink(executable, filepath.Join(dir, "exe")),
			os.WriteFile(filepath.Join(dir, "cmdline"), []byte(strings.Join(args, "\x00")+"\x00"), 0o644),
			os.WriteFile(filepath.Join(dir, "stat"), []byte(pid+" (a) b) "+state+strings.Repeat(" 7", 40)), 0o644),
		); err != nil {
			t.Fatal(err)
		}
	}
	add("10", "S", self, "penstock", "consume", "serve")
	add("11", "S", "/bin/sh", "other", "serve")
	add("12", "Z", self, "penstock", "serve")
	if _, err := findBroker(root, 0); err == nil || !strings.Contains(err.Error(), "no running broker") {
		t.Errorf("without a broker: %v", err)
	}
	add("13", "S", self, "renamed", "serve", "--kafka-listen", ":1", "--kafka-listen=:2")
	if p, err := findBroker(root, 0); err != nil || p.pid != 13 {
		t.Errorf("with one broker: %+v, %v", p, err)
	}
	add("14", "R", self, "penstock", "serve")
	if _, err := findBroker(root, 0); err == nil || !strings.HasSuffix(err.Error(), "choose one with --pid: 13 (:2), 14 (default port)") {
		t.Errorf("with two brokers: %v", err)
	}
}
