package disktest_test

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness/disktest"
)

func TestFillLeavesNoBlockUntilReleased(t *testing.T) {
	dir := disktest.Mount(t, 16<<20)
	write := func() error { return os.WriteFile(filepath.Join(dir, "file"), make([]byte, 4096), 0o600) }

	release := disktest.Fill(t, dir)
	if err := write(); !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("write to the full disk: got %v, want ENOSPC", err)
	}
	release()
	if err := write(); err != nil {
		t.Fatalf("write after release: %v", err)
	}
}
