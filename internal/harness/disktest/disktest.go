// Package disktest gives tests a small file system that they can fill.
package disktest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// requireRootVariable, when set, turns the skip for want of privileges into a
// failure, so that CI cannot pass by skipping.
const requireRootVariable = "PENSTOCK_TEST_REQUIRE_ROOT"

// Mount mounts an empty ext4 image of sizeBytes (at least 8 MiB, of which the
// journal takes 4) until the test ends, and returns an empty directory on it.
// It skips the test where that is not allowed.
func Mount(tb testing.TB, sizeBytes int64) string {
	tb.Helper()
	scratch := tb.TempDir()
	mountPoint := filepath.Join(scratch, "mount")
	if err := mountImage(tb.Context(), filepath.Join(scratch, "image"), mountPoint, sizeBytes); err != nil {
		if os.Getenv(requireRootVariable) != "" {
			tb.Fatalf("%s is set, but no file system can be mounted: %v", requireRootVariable, err)
		}
		tb.Skipf("needs root, mkfs.ext4 and loop devices to mount a small file system: %v", err)
	}
	tb.Cleanup(func() {
		// Detaching works even if a failed test left files open. The loop device frees itself.
		if err := syscall.Unmount(mountPoint, syscall.MNT_DETACH); err != nil {
			tb.Errorf("unmount %s: %v", mountPoint, err)
		}
	})
	dir := filepath.Join(mountPoint, "data") // beside lost+found
	if err := os.Mkdir(dir, 0o750); err != nil {
		tb.Fatal(err)
	}
	return dir
}

func mountImage(ctx context.Context, image, mountPoint string, sizeBytes int64) error {
	if os.Geteuid() != 0 {
		return errors.New("not root")
	}
	if err := errors.Join(os.Mkdir(mountPoint, 0o750), os.WriteFile(image, nil, 0o600), os.Truncate(image, sizeBytes)); err != nil {
		return err
	}
	for _, argv := range [][]string{
		// Blocks as on a large disk, and none kept back for root.
		{"mkfs.ext4", "-q", "-b", "4096", "-m", "0", image},
		{"mount", "-o", "loop", image, mountPoint},
	} {
		if output, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("%s: %w: %s", argv[0], err, output)
		}
	}
	return nil
}

// Fill takes every free block of the file system that Mount returned dir from,
// and returns a function that gives them back.
func Fill(tb testing.TB, dir string) (release func()) {
	tb.Helper()
	ballast, err := os.CreateTemp(filepath.Dir(dir), "ballast")
	if err != nil {
		tb.Fatal(err)
	}
	defer ballast.Close()

	var takenBytes int64
	for stepBytes := int64(16 << 20); stepBytes >= 4096; {
		switch err := syscall.Fallocate(int(ballast.Fd()), 0, takenBytes, stepBytes); {
		case err == nil:
			takenBytes += stepBytes
		case errors.Is(err, syscall.ENOSPC):
			stepBytes /= 2
		case !errors.Is(err, syscall.EINTR):
			tb.Fatalf("fill the file system: %v", err)
		}
	}
	return func() {
		tb.Helper()
		if err := os.Remove(ballast.Name()); err != nil {
			tb.Fatal(err)
		}
	}
}
