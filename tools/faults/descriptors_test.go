package faults

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// A broker that knows its limit must keep descriptors back for its files.
func TestConnectionsBeyondTheDescriptorLimit(t *testing.T) {
	const descriptorLimit = 128 // well below crowdSize
	broker := fixture.Penstock(t, harness.PenstockOptions{
		Args:    []string{"--reactors", "2"}, // each takes descriptors
		Wrapper: []string{"sh", "-c", fmt.Sprintf(`ulimit -n %d && exec "$@"`, descriptorLimit), "sh"},
	})
	earlier := newBystander(t, broker, "earlier", map[string]string{"segment.bytes": smallSegments})
	crowd := startCrowd(t, broker, nil)
	awaitComplaint(t, broker)
	earlier.roundTrip(5, largeValueBytes) // each needs a new segment
	testServiceThroughShortage(t, earlier, crowd.disperse)
}

// With a limit lowered below what is already open, accept and open really fail.
func TestDescriptorsRunOut(t *testing.T) {
	broker := fixture.Penstock(t, harness.PenstockOptions{})
	earlier := newBystander(t, broker, "earlier", nil)
	var usual unix.Rlimit
	fixture.Must(t, "read the limit", unix.Prlimit(broker.PID(), unix.RLIMIT_NOFILE, nil, &usual))
	setLimit := func(limit uint64) {
		fixture.Must(t, "set the limit", unix.Prlimit(broker.PID(), unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: limit, Max: usual.Max}, nil))
	}
	setLimit(3)
	startCrowd(t, broker, nil)
	awaitComplaint(t, broker)
	testServiceThroughShortage(t, earlier, func() { setLimit(usual.Cur) })
}

// awaitComplaint waits for the log line that tells an operator why clients are turned away.
func awaitComplaint(t *testing.T, broker *harness.Process) {
	t.Helper()
	fixture.Eventually(t, "a log line about the shortage", func() error {
		if strings.Contains(broker.Output(), "too many open files") {
			return nil
		}
		return errors.New("there is none")
	})
}

func testServiceThroughShortage(t *testing.T, earlier *bystander, endShortage func()) {
	// Long enough that the background sync, too, meets the shortage.
	for began := time.Now(); time.Since(began) < 1500*time.Millisecond; {
		earlier.roundTrip(1, 100)
	}
	earlier.roundTrip(1, largeValueBytes)

	endShortage()
	newBystander(t, earlier.broker, "later", nil).roundTrip(1, largeValueBytes)
	earlier.roundTrip(1, 100)
	earlier.checkLog()
	fixture.Must(t, "stop", earlier.broker.Stop())
}
