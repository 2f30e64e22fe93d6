package faults

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// Each sealed segment of orders has five batches, and several entries in its index.
const orderBytes = 40_000

var orderSettings = map[string]string{"internal.segment.bytes": "210000"}

// followManual runs the commands under a heading of the repair manual, beside a broker's directory, which is called data.
func followManual(t *testing.T, broker *harness.Process, heading string) (stdout string, err error) {
	t.Helper()
	manual, err := os.ReadFile("../../docs/repair.md")
	fixture.Must(t, "read the manual", err)
	commands := regexp.MustCompile("(?s)\n## " + heading + "\n[^#]*?```sh\n(.*?)```").FindSubmatch(manual)
	if commands == nil {
		t.Fatalf("the manual has no commands under %q", heading)
	}
	binaries, err := filepath.Abs("../../bin")
	fixture.Must(t, "find the binary", err)
	shell := harness.Command("sh", "-ec", string(commands[1]))
	shell.Dir, shell.Env = filepath.Dir(broker.DataDir), append(os.Environ(), "PATH="+binaries+":"+os.Getenv("PATH"))
	stdout, _, err = harness.Run(fixture.Context(t), shell)
	return stdout, err
}

func manualOptions(t *testing.T) harness.PenstockOptions {
	return harness.PenstockOptions{DataDir: filepath.Join(t.TempDir(), "data")}
}

// change edits a file of orders-0 in place, as a disk or another program would, and returns its path.
func change(t *testing.T, broker *harness.Process, baseOffset int, suffix string, edit func(content []byte)) string {
	t.Helper()
	path := filepath.Join(broker.DataDir, "orders-0", fmt.Sprintf("%020d%s", baseOffset, suffix))
	content := readOrNil(t, path)
	edit(content)
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	fixture.Must(t, "open "+path, err)
	_, err = file.Write(content)
	fixture.Must(t, "change "+path, errors.Join(err, file.Close()))
	return path
}

// awaitSeal waits until the segment of orders-0 at baseOffset is sealed.
func awaitSeal(t *testing.T, broker *harness.Process, baseOffset int) {
	t.Helper()
	fixture.Eventually(t, "a segment to be sealed", func() error {
		if index := readOrNil(t, filepath.Join(broker.DataDir, "orders-0", fmt.Sprintf("%020d.sparse", baseOffset))); !bytes.Contains(index, []byte("SEAL")) {
			return errors.New("its index has no footer")
		}
		return nil
	})
}

func (s *scribe) wantCorruptAt(offset int) {
	s.t.Helper()
	if got, err := s.read(); len(got) != offset || !errors.Is(err, kerr.CorruptMessage) {
		s.t.Fatalf("got offsets %v and the error %v, want %d records and CORRUPT_MESSAGE", got, err, offset)
	}
}

func TestLoneBrokerIsRepairedAsTheManualSays(t *testing.T) {
	broker := fixture.Penstock(t, manualOptions(t))
	orders, other := newScribe(t, broker, "orders", orderSettings), newScribe(t, broker, "other", nil)
	orders.write(17, orderBytes)
	awaitSeal(t, broker, 10)
	orders.check()

	var positionBytes int
	path := change(t, broker, 5, ".log", func(file []byte) {
		_, positionBytes = flipBitInSecondBatch(file)
		clear(file[3*batch.Batch(file).Size()+4096:][:4096])
	})
	damaged, report := readOrNil(t, path), fmt.Sprintf("%s is damaged at byte %d: the batch at offset 6 fails its checksum", filepath.Base(path), positionBytes)
	for range 2 { // as it happens, and after a start
		orders.wantCorruptAt(6)
		orders.write(1, 100)
		other.write(1, 100)
		other.check()
		stopAndStart(t, broker)
	}
	awaitLine(t, broker, `level=ERROR msg="cannot serve damaged records" partition=orders-0 cause="\S+`+report+`" remedy=".*log repair`)
	if output, err := followManual(t, broker, "Finding damage"); err == nil || !strings.Contains(output, report) {
		t.Fatalf("verify: %v, after printing:\n%s", err, output)
	}

	if _, err := followManual(t, broker, "Without another replica"); err == nil || !strings.Contains(err.Error(), "in use by a broker") {
		t.Fatalf("a repair beside the broker: %v", err)
	}
	fixture.Must(t, "stop", broker.Stop())
	output, err := followManual(t, broker, "Without another replica")
	if err != nil || !regexp.MustCompile(` 6 +6 +corrected a flipped bit\n.* 8 +8 +LOST\n\n`).MatchString(output) {
		t.Fatalf("repair: %v, after printing:\n%s", err, output)
	}
	if kept := readOrNil(t, filepath.Join(filepath.Dir(path), "damaged.1", filepath.Base(path))); !bytes.Equal(kept, damaged) {
		t.Fatal("the damaged file was not kept as it was")
	}
	fixture.Must(t, "restart", broker.Restart(t.Context()))
	delete(orders.acknowledged, 8)
	orders.write(1, 100)
	orders.check()
	wantNoDamage(t, broker)
}

func TestMissingOrDamagedIndexIsFoundAndRebuilt(t *testing.T) {
	broker := fixture.Penstock(t, manualOptions(t))
	orders := newScribe(t, broker, "orders", orderSettings)
	orders.write(17, orderBytes)
	for _, when := range []string{"stopped", "running"} {
		if fixture.Must(t, "stop", broker.Stop()); when == "running" {
			fixture.Must(t, "restart", broker.Restart(t.Context()))
		}
		missing := change(t, broker, 0, ".sparse", func([]byte) {})
		fixture.Must(t, "remove an index", os.Remove(missing))
		bad := []string{missing, change(t, broker, 5, ".sparse", func(index []byte) { index[12] ^= 1 })}
		output, err := followManual(t, broker, "Finding damage")
		if err != nil || slices.ContainsFunc(bad, func(path string) bool { return !strings.Contains(output, filepath.Base(path)+" is missing or damaged") }) {
			t.Fatalf("verify while %s: %v, after printing:\n%s", when, err, output)
		}
		if when == "stopped" {
			fixture.Must(t, "restart", broker.Restart(t.Context()))
		}
		orders.check()
		for _, path := range bad {
			awaitLine(t, broker, `level=WARN msg="rebuilding a missing or damaged index" file=`+regexp.QuoteMeta(path))
		}
		if output, err := followManual(t, broker, "Finding damage"); err != nil || strings.Contains(output, ".sparse") {
			t.Fatalf("verify after the reads: %v, after printing:\n%s", err, output)
		}
	}
}

func TestReplicaIsRepairedAsTheManualSays(t *testing.T) {
	cluster := fixture.PenstockCluster(t, []harness.PenstockOptions{manualOptions(t), manualOptions(t), manualOptions(t)})
	admin := kadm.NewClient(fixture.Client(t, cluster[0]))
	_, err := admin.CreateTopic(fixture.Context(t), 1, 3, map[string]*string{"internal.segment.bytes": new(orderSettings["internal.segment.bytes"])}, "orders")
	fixture.Must(t, "create the topic", err)
	var leader *harness.Process
	fixture.Eventually(t, "a leader", func() error {
		for _, leader = range cluster {
			if _, err = fixture.Fetch(t.Context(), leader, "orders", 0); err == nil {
				break
			}
		}
		return err
	})
	orders := &scribe{t: t, broker: leader, topic: "orders", acknowledged: map[int64][]byte{}}
	orders.write(17, orderBytes)
	awaitSeal(t, leader, 10)
	var sound []byte
	path := change(t, leader, 5, ".log", func(file []byte) {
		sound = bytes.Clone(file)
		clear(file[:4096])
	})
	orders.wantCorruptAt(5)

	fixture.Must(t, "stop", leader.Stop())
	_, err = followManual(t, leader, "From another replica")
	fixture.Must(t, "move the partition away", err)
	fixture.Must(t, "restart", leader.Restart(t.Context()))
	fixture.Eventually(t, "the broker to lead again", func() error {
		_, _ = admin.ElectLeaders(t.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{"orders": {0: {}}}) // it fails until the broker is in sync
		_, err := orders.read()
		return err
	})
	if orders.check(); !bytes.Equal(readOrNil(t, path), sound) {
		t.Fatal("the segment is not as it was before the damage")
	}
}
