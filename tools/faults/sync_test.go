package faults

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

var synced = map[string]string{"flush.messages": "1"}

// awaitLine waits until the broker has logged a line that matches.
func awaitLine(t *testing.T, broker *harness.Process, pattern string) {
	t.Helper()
	line := regexp.MustCompile(pattern)
	fixture.Eventually(t, "a line like "+pattern, func() error {
		if !line.MatchString(broker.Output()) {
			return errors.New("there is none")
		}
		return nil
	})
}

func stopAndStart(t *testing.T, broker *harness.Process) {
	t.Helper()
	fixture.Must(t, "stop", broker.Stop())
	fixture.Must(t, "restart", broker.Restart(t.Context()))
}

func TestBadSectorsTakeOnePartitionOfflineAndLoseNothingAcknowledged(t *testing.T) {
	device := disktest.NewDevice(t, diskBytes)
	broker := fixture.Penstock(t, harness.PenstockOptions{DataDir: device.Dir})
	victim := newScribe(t, broker, "victim", synced)
	for range 2 { // each stop writes one of the two checkpoints, and gives back the reserved space
		victim.write(1, 100)
		stopAndStart(t, broker)
	}
	spoil, heal := device.Doom(func() { victim.write(1, 10_000) })
	other := newScribe(t, broker, "other", synced)
	other.write(1, 100)

	spoil()
	victim.wantRefused(20_000, kerr.KafkaStorageError)
	awaitLine(t, broker, `level=ERROR msg="partition is offline" partition=victim-0 cause="sync \S+/victim-0/0+\.log: input/output error"`)
	heal()
	victim.wantRefused(100, kerr.KafkaStorageError) // a second sync would succeed, and write nothing
	other.write(3, 10_000)
	other.check()

	// The cache still shows the refused record, in pages that count as written. Behind them some kernels have
	// zeros, and others fail reads until the next mount. Either will do, if what is acknowledged now lasts.
	stopAndStart(t, broker)
	if err := victim.try(20_000); err != nil {
		awaitLine(t, broker, `msg="partition is offline" partition=victim-0 cause="read \S+: input/output error"`)
	}
	other.write(1, 100)
	fixture.Must(t, "stop", broker.Stop())
	device.CutPower(func() {})
	fixture.Must(t, "restart", broker.Restart(t.Context()))
	victim.write(1, 100)
	victim.check()
	other.check()
	wantNoDamage(t, broker)
}

func wantNoDamage(t *testing.T, broker *harness.Process) {
	t.Helper()
	_, err := followManual(t, broker, "Finding damage")
	fixture.Must(t, "verify", err)
}

func TestDeadDiskCostsOnlyItsPartitionAndStopsNoStart(t *testing.T) {
	device := disktest.NewDevice(t, diskBytes)
	broker := fixture.Penstock(t, harness.PenstockOptions{})
	fixture.Must(t, "put a partition on the device", os.Symlink(device.Dir, filepath.Join(broker.DataDir, "victim-0")))
	victim, other := newScribe(t, broker, "victim", synced), newScribe(t, broker, "other", synced)
	victim.write(3, 10_000)

	device.Fail()
	victim.wantRefused(100, kerr.KafkaStorageError)
	const offline = `level=ERROR msg="partition is offline" partition=victim-0 cause="[^"]*(input/output error|read-only file system)`
	awaitLine(t, broker, offline)
	other.write(3, 10_000)

	fixture.Must(t, "restart", broker.Restart(t.Context()))
	awaitLine(t, broker, `(?s)`+offline+`.*`+offline)
	victim.wantRefused(100, kerr.KafkaStorageError)
	other.write(3, 10_000)
	other.check()

	device.CutPower(broker.Kill)
	fixture.Must(t, "restart", broker.Restart(t.Context()))
	victim.write(1, 100)
	victim.check()
}
