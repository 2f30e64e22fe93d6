package netloop

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"testing"
)

func TestUnixListenerReplacesOnlyAStaleSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // a socket's path must be short
	listen := func() *Listener {
		t.Helper()
		l, err := Listen("unix", "s")
		if err != nil {
			t.Fatal(err)
		}
		return l
	}
	refused := func(path, cause string) {
		t.Helper()
		if _, err := Listen("unix", path); err == nil || !strings.Contains(err.Error(), cause) {
			t.Fatalf("listen on %q: got %v, want %q", path, err, cause)
		}
	}

	killed := listen()
	refused("s", "another process is listening")
	_ = closeDescriptor(&killed.fd) // as a killed process would, it leaves the file
	if err := listen().Close(); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Lstat("s"); !errors.Is(err, fs.ErrNotExist) {
		t.Fatalf("the socket's file after Close: %v", err)
	}

	displaced := listen()
	if err := errors.Join(os.Remove("s"), os.WriteFile("s", []byte("precious"), 0o600), displaced.Close()); err != nil {
		t.Fatal(err)
	}
	refused("s", "not a socket")
	if content, err := os.ReadFile("s"); string(content) != "precious" {
		t.Fatalf("the file in the socket's place has %q (%v)", content, err)
	}
	refused("", "1 to 107 bytes")
	refused(strings.Repeat("s", 108), "1 to 107 bytes")
	refused("missing/s", "no such file")
}
