package faults

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	maxAnonymousBytes = 256 << 20
	// maxFrameBytes is the default of socket.request.max.bytes.
	maxFrameBytes = 100 << 20
)

func TestStalledReadersLeaveOthersServed(t *testing.T) {
	const backlog = "backlog"
	allTopics := kmsg.NewPtrMetadataRequest()
	allTopics.Version = 4
	for _, tc := range []struct {
		name    string
		request []byte
		repeats int
	}{
		{"of one large fetch", fetchFrame(backlog, 50<<20), 1},
		{"of many large fetches", fetchFrame(backlog, 50<<20), 5000},
		{"of many fetches small enough to be copied", fetchFrame(backlog, 1000), 5000},
		{"of many metadata answers", harness.Frame(allTopics), 5000},
	} {
		t.Run(tc.name, func(t *testing.T) {
			broker := fixture.Penstock(t, harness.PenstockOptions{})
			fixture.CreateTopic(t, broker, "wide", 100, nil)
			writer := newBystander(t, broker, backlog, nil)
			writer.roundTrip(10, 700)
			writer.roundTrip(16, largeValueBytes)
			testCrowd(t, broker, bytes.Repeat(tc.request, tc.repeats))
		})
	}
}

func TestUnfinishedFramesLeaveOthersServed(t *testing.T) {
	for _, tc := range []struct {
		name                    string
		claimedBytes, sentBytes int
	}{
		{"half a length", 1000, 2},
		{"small", 1000, 500},
		{"1 MiB but for a byte", 1 << 20, 1<<20 + 3},
		{"at the limit, barely begun", maxFrameBytes, 100},
		{"at the limit, 2 MiB in", maxFrameBytes, 2 << 20},
		{"at the limit but for a byte", maxFrameBytes, maxFrameBytes + 3},
	} {
		t.Run(tc.name, func(t *testing.T) {
			produce := kmsg.NewPtrProduceRequest()
			produce.Version = 7
			start := harness.Frame(produce)
			binary.BigEndian.PutUint32(start, uint32(tc.claimedBytes))
			payload := make([]byte, tc.sentBytes)
			copy(payload, start)
			testCrowd(t, fixture.Penstock(t, harness.PenstockOptions{}), payload)
		})
	}
}

// testCrowd has a crowd send payload, and wants old and new clients served in
// bounded memory, and a clean stop with the crowd still there.
func testCrowd(t *testing.T, broker *harness.Process, payload []byte) {
	earlier := newBystander(t, broker, "earlier", nil)
	peak := watchAnonymousMemory(t, broker.PID())
	crowd := startCrowd(t, broker, payload)

	began := time.Now()
	for _, b := range []*bystander{earlier, newBystander(t, broker, "later", nil)} {
		b.roundTrip(20, 100)
		b.roundTrip(8, largeValueBytes)
		b.checkLog()
	}
	nativeRoundTrips(t, broker)
	peakBytes := peak()
	t.Logf("the crowd sent %d MiB; others were served in %s; anonymous memory peaked at %d MiB",
		crowd.sentBytes.Load()>>20, time.Since(began).Round(time.Millisecond), peakBytes>>20)
	if peakBytes >= maxAnonymousBytes {
		t.Errorf("anonymous memory reached %d MiB, want under %d", peakBytes>>20, maxAnonymousBytes>>20)
	}
	fixture.Must(t, "stop", broker.Stop())
}

func fetchFrame(topic string, maxBytes int32) []byte {
	partition := kmsg.NewFetchRequestTopicPartition()
	partition.PartitionMaxBytes = maxBytes
	request := kmsg.NewPtrFetchRequest()
	request.Version = 11
	request.MaxBytes = maxBytes
	request.Topics = []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{partition}}}
	return harness.Frame(request)
}

// watchAnonymousMemory samples a process, as the kernel keeps no peak of
// RssAnon, until the returned function is called for the largest sample.
func watchAnonymousMemory(t *testing.T, pid int) (peak func() int64) {
	var peakBytes int64
	stop, done := make(chan struct{}), make(chan error, 1)
	go func() {
		for {
			sampleBytes, err := anonymousBytes(pid)
			if err != nil {
				done <- err
				return
			}
			peakBytes = max(peakBytes, sampleBytes)
			select {
			case <-time.After(5 * time.Millisecond):
			case <-stop:
				done <- nil
				return
			}
		}
	}()
	return func() int64 {
		close(stop)
		fixture.Must(t, "sample the broker's memory", <-done)
		return peakBytes
	}
}

func anonymousBytes(pid int) (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0, err
	}
	_, field, _ := strings.Cut(string(status), "RssAnon:")
	var kibibytes int64
	_, err = fmt.Sscan(field, &kibibytes)
	return kibibytes << 10, err
}
