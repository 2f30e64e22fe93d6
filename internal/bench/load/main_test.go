package load

import (
	"os"
	"runtime"
	"testing"
)

// TestMain gives the generator and the servers, which each hold a processor while they wait, enough to share.
func TestMain(m *testing.M) {
	runtime.GOMAXPROCS(16)
	os.Exit(m.Run())
}
