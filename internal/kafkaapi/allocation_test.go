//go:build !race

package kafkaapi_test

import (
	"encoding/binary"
	"io"
	"runtime"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
)

// wantNoAllocations counts for the whole process, so its own part must not
// allocate either. What a background sync takes rounds down to none.
func wantNoAllocations(t *testing.T, what string, round func()) {
	t.Helper()
	for range 50 {
		round()
	}
	// testing.AllocsPerRun would leave the reactors a single scheduler slot.
	const rounds = 500
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range rounds {
		round()
	}
	runtime.ReadMemStats(&after)
	if allocations := (after.Mallocs - before.Mallocs) / rounds; allocations != 0 {
		t.Errorf("%s takes %v allocations", what, allocations)
	}
}

// replayer sends one request again and again, and reads the answers into one buffer.
type replayer struct {
	t             *testing.T
	conn          *brokertest.Conn
	frame, answer []byte
}

func newReplayer(w *wireTopic, request kmsg.Request) *replayer {
	conn := w.broker.Dial()
	return &replayer{t: w.t, conn: conn, frame: conn.Frames(request), answer: make([]byte, 2<<20)}
}

func (r *replayer) send() {
	if _, err := r.conn.Write(r.frame); err != nil {
		r.t.Fatal(err)
	}
}

func (r *replayer) receive(atLeastBytes int) {
	n, err := io.ReadAtLeast(r.conn, r.answer, 4)
	if err == nil {
		_, err = io.ReadFull(r.conn, r.answer[n:4+binary.BigEndian.Uint32(r.answer)])
	}
	if sizeBytes := int(binary.BigEndian.Uint32(r.answer)); err != nil || sizeBytes < atLeastBytes {
		r.t.Fatalf("an answer of %d bytes, want at least %d; error %v", sizeBytes, atLeastBytes, err)
	}
}

func TestSteadyProduceAndFetchAllocateNothing(t *testing.T) {
	broker := brokertest.StartPenstock(t, nil)
	for name, data := range map[string]batch.Batch{
		"100 B":  plainBatch(strings.Repeat("a", 100)),
		"16 KiB": plainBatch(strings.Repeat("a", 16<<10)),
		"lz4":    brokertest.Batch(batch.Options{Compression: batch.LZ4}, strings.Repeat("a", 1000)),
	} {
		w := newWireTopic(t, broker, 1)
		producer := newReplayer(w, w.topic.ProduceRequest(13, data))
		wantNoAllocations(t, "a Produce of "+name, func() {
			producer.send()
			producer.receive(0)
		})

		catchUp := w.topic.FetchRequest(12, 10)
		catchUp.MaxBytes = int32(4 * len(data))
		reader := newReplayer(w, catchUp)
		wantNoAllocations(t, "a Fetch of "+name, func() {
			reader.send()
			reader.receive(4 * len(data))
		})

		// The offset is the last field but for the partition's log start and limit.
		offset := w.endOffset()
		tail := newReplayer(w, longPoll(w.topic.FetchRequest(5, 0)))
		wantNoAllocations(t, "a long poll for "+name, func() {
			binary.BigEndian.PutUint64(tail.frame[len(tail.frame)-20:], uint64(offset))
			offset++
			tail.send()
			producer.send()
			producer.receive(0)
			tail.receive(len(data))
		})
	}
}
