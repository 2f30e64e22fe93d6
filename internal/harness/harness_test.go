package harness

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

func TestChildDiesWithItsParent(t *testing.T) {
	const roleVariable = "HARNESS_TEST_IS_PARENT"
	if os.Getenv(roleVariable) != "" {
		cmd := Command("sh", "-c", "echo started; exec sleep 3600")
		cmd.Stdout = os.Stdout
		child, err := StartChild(cmd)
		if err != nil {
			t.Fatal(err)
		}
		<-child.exited
		return
	}

	output, input, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	cmd := Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.Stdout = append(os.Environ(), roleVariable+"=1"), input
	parent, err := StartChild(cmd)
	if err := errors.Join(err, input.Close()); err != nil {
		t.Fatal(err)
	}
	if line, err := bufio.NewReader(output).ReadString('\n'); line != "started\n" {
		t.Fatalf("the parent printed %q (%v)", line, err)
	}
	parent.Kill()
	// The pipe ends only once the child, which shares it, is gone too.
	if err := output.SetReadDeadline(time.Now().Add(stopTimeout)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(io.Discard, output); err != nil {
		t.Fatalf("the child outlived its parent: %v", err)
	}
}

func TestFailedStartQuotesTheOutput(t *testing.T) {
	_, err := StartPenstock(t.Context(), PenstockOptions{
		Binary: "unused", DataDir: t.TempDir(),
		Wrapper: []string{"sh", "-c", "echo port taken >&2; exit 3"},
	})
	if message := fmt.Sprint(err); !strings.Contains(message, "exit status 3") || !strings.Contains(message, "port taken") {
		t.Fatalf("got %v, want the exit status and the output", err)
	}
}

func TestCacheIsFilledOnceAndNeverByAFailure(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	failure := errors.New("no network")
	_, err := cached("jars", "recipe", func(dir string) error {
		return errors.Join(failure, os.WriteFile(filepath.Join(dir, "half"), nil, 0o600))
	})
	if !errors.Is(err, failure) {
		t.Fatalf("got %v, want %v", err, failure)
	}

	var fills atomic.Int32
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			dir, err := cached("jars", "recipe", func(dir string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(dir, "whole"), nil, 0o600)
			})
			if files, _ := os.ReadDir(dir); err != nil || len(files) != 1 || files[0].Name() != "whole" {
				t.Errorf("got files %v and error %v, want only the whole file", files, err)
			}
		})
	}
	callers.Wait()
	if fills.Load() != 1 {
		t.Fatalf("filled %d times, want once", fills.Load())
	}
}
