package faults

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/workload"
)

// harm returns what is left of a segment file, nil for nothing, and the
// position that the broker should blame.
type harm func(file []byte) (left []byte, positionBytes int)

func flipBitInSecondBatch(file []byte) ([]byte, int) {
	second := batch.Batch(file).Size()
	file[second+1000] ^= 1
	return file, second
}

func renumberSecondBatch(file []byte) ([]byte, int) {
	second := batch.Batch(file).Size()
	file[second+7] ^= 0x40 // the base offset is outside the checksum
	return file, second
}

func cutInSecondBatch(file []byte) ([]byte, int) {
	second := batch.Batch(file).Size()
	return file[:second+1000], second
}

func removeFile([]byte) ([]byte, int) { return nil, 0 }

func TestDamageInSyncedDataIsReportedAndNotCut(t *testing.T) {
	const sealed, active = 1, 2
	for _, tc := range []struct {
		name    string
		segment int
		harm    harm
	}{
		{"bit flipped in a sealed segment", sealed, flipBitInSecondBatch},
		{"offset changed in a sealed segment", sealed, renumberSecondBatch},
		{"sealed segment cut short", sealed, cutInSecondBatch},
		{"sealed segment missing", sealed, removeFile},
		{"active segment cut short", active, cutInSecondBatch},
		{"active segment missing", active, removeFile},
	} {
		t.Run(tc.name, func(t *testing.T) {
			broker := fixture.Penstock(t, harness.PenstockOptions{})
			b := newBystander(t, broker, "events", map[string]string{"segment.bytes": smallSegments})
			b.roundTrip(8, 300_000) // three to a segment
			other := newScribe(t, broker, "other", nil)
			other.write(1, 100)
			fixture.Must(t, "stop", broker.Stop())
			segments, _ := filepath.Glob(filepath.Join(broker.DataDir, "events-0", "*.log"))
			if len(segments) != active+1 {
				t.Fatalf("got segments %v, want %d", segments, active+1)
			}
			testDamage(t, b, other, segments[tc.segment], tc.harm)
		})
	}
}

func testDamage(t *testing.T, b *bystander, other *scribe, path string, harm harm) {
	original := readOrNil(t, path)
	damaged, positionBytes := harm(bytes.Clone(original))
	fixture.Must(t, "remove the segment", os.Remove(path))
	if damaged != nil {
		fixture.Must(t, "damage the segment", os.WriteFile(path, damaged, 0o600))
	}

	// Recovery does not read synced data, so some damage waits for a reader.
	startErr := b.broker.Restart(t.Context())
	reader := fixture.Client(t, b.broker, append(workload.EagerOptions(b.topic), kgo.ConsumeTopics(b.topic))...)
	go func() { _, _ = fixture.Poll(t.Context(), reader, b.history.Acknowledged()) }() // ends with the client
	report := fmt.Sprintf("%s is damaged at byte %d:", path, positionBytes)
	fixture.Eventually(t, "the report", func() error {
		if strings.Contains(b.broker.Output(), report) {
			return nil
		}
		fixture.Must(t, "restart without the report "+report, startErr)
		return fmt.Errorf("no line says %q", report)
	})
	reader.Close()
	other.write(1, 100)
	other.check()
	b.broker.Kill()
	if left := readOrNil(t, path); !bytes.Equal(left, damaged) {
		t.Fatalf("the broker changed the damaged file, from %d to %d bytes", len(damaged), len(left))
	}

	// Nothing else was cut either, so putting the file back restores every record.
	fixture.Must(t, "restore the segment", os.WriteFile(path, original, 0o600))
	fixture.Must(t, "restart", b.broker.Restart(t.Context()))
	b.checkLog()
}

func readOrNil(t *testing.T, path string) []byte {
	t.Helper()
	content, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		fixture.Must(t, "read the segment", err)
	}
	return content
}
