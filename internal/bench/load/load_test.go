package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/bench/bare"
	"github.com/penstock-broker/penstock/internal/errcode"
)

var (
	tiny  = shape(100, 1, 1, 1)
	mixed = shape(1024, 15, 3, 5)
)

// aimed lays a workload out on a canned server. With checked, it then takes that for a broker.
func aimed(t *testing.T, traffic Traffic, at Endpoint, checked bool) *Workload {
	t.Helper()
	w := New("t", traffic)
	if err := w.Use(t.Context(), at); err != nil {
		t.Fatal(err)
	}
	if checked {
		w.at.Canned, w.dialect = false, unshaken{newestKafka(w)}
	}
	return w
}

// unshaken connects without a first request.
type unshaken struct{ *kafkaDialect }

func (unshaken) connect(ctx context.Context, addr string, _ []int32) (net.Conn, error) {
	return new(Endpoint).converse(ctx, addr, func(net.Conn) error { return nil })
}

func serve(t *testing.T, spec bare.Spec) Endpoint {
	t.Helper()
	server, err := bare.Listen(spec)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- server.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
		server.Close()
	})
	addr, err := server.Addr()
	if err != nil {
		t.Fatal(err)
	}
	return Endpoint{Addr: addr, Canned: true}
}

func serveRecords(t *testing.T, head, records, tail []byte) Endpoint {
	t.Helper()
	source := filepath.Join(t.TempDir(), "records")
	if err := os.WriteFile(source, bytes.Repeat(records, 2), 0o600); err != nil {
		t.Fatal(err)
	}
	return serve(t, bare.Spec{Answer: head, Source: source, RangeBytes: len(records), Tail: tail})
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got error %v, want one with %q", err, text)
	}
}

// storedRecords decodes the requests that the bare server stored and counts their records by partition.
func storedRecords(t *testing.T, dir string, partitions int) (records []int64, sizeBytes int64) {
	t.Helper()
	const headerBytes = lengthBytes + 10 + len("bench") + 1
	records = make([]int64, partitions)
	files, _ := filepath.Glob(filepath.Join(dir, "*"))
	for _, file := range files {
		stream, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		sizeBytes += int64(len(stream))
		for len(stream) > 0 {
			size := lengthBytes + int(binary.BigEndian.Uint32(stream))
			req := kmsg.ProduceRequest{Version: 12}
			if err := req.ReadFrom(stream[headerBytes:size]); err != nil || req.Acks != -1 {
				t.Fatalf("a stored request has acks %d and error %v", req.Acks, err)
			}
			partition := req.Topics[0].Partitions[0]
			if !batch.Batch(partition.Records).CRCValid() {
				t.Fatal("a stored batch is damaged")
			}
			records[partition.Partition] += int64(batch.Batch(partition.Records).RecordCount())
			stream = stream[size:]
		}
	}
	return records, sizeBytes
}

func TestProduceCountsWhatTheServerGot(t *testing.T) {
	for name, test := range map[string]struct {
		traffic    Traffic
		limitBytes int64
	}{
		"one in flight":          {tiny, 2000},
		"pipelined":              {mixed, 1 << 20},
		"sent singly":            {Singly.Traffic, 20_000},
		"deeper than one write":  {shape(10, 1, 1, 300), 10_000},
		"larger than the socket": {shape(1024, 967, 1, 8), 4 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			w := aimed(t, test.traffic, serve(t, bare.Spec{Answer: New("t", tiny).CannedProduce(), StoreDir: dir}), false)
			got, err := w.Produce(t.Context(), Run{Bytes: test.limitBytes})
			if err != nil {
				t.Fatal(err)
			}
			records, sizeBytes := storedRecords(t, dir, test.traffic.Partitions)
			for index, stored := range records {
				if counted := w.endOffset(int32(index)); counted != stored || got.RequestBytes != sizeBytes {
					t.Errorf("partition %d: counted %d records, in %d bytes; the server got %d, in %d", index, counted, got.RequestBytes, stored, sizeBytes)
				}
			}
			batchBytes := int64(test.traffic.RecordBytes * test.traffic.RecordsPerBatch)
			if window := int64(test.traffic.Connections*test.traffic.InFlight) * batchBytes; got.Bytes < test.limitBytes || got.Bytes >= test.limitBytes+window {
				t.Errorf("wrote %d bytes under a limit of %d with a window of %d", got.Bytes, test.limitBytes, window)
			}
			if got.Latency.TotalCount()*batchBytes != got.Bytes || got.Records*int64(test.traffic.RecordBytes) != got.Bytes {
				t.Errorf("%d latencies and %d records for %d bytes", got.Latency.TotalCount(), got.Records, got.Bytes)
			}
		})
	}
}

func TestRunsEnd(t *testing.T) {
	const duration = 10 * time.Millisecond
	answering := serve(t, bare.Spec{Answer: New("t", tiny).CannedProduce()})
	if got, err := aimed(t, mixed, answering, false).Produce(t.Context(), Run{Duration: duration}); err != nil || got.Elapsed < duration {
		t.Errorf("a run of %v ended after %v with error %v", duration, got.Elapsed, err)
	}
	absurd := tiny.with(func(t *Traffic) { t.Rate = 1e10 })
	if got, err := aimed(t, absurd, answering, false).Produce(t.Context(), Run{Duration: 10 * duration}); err != nil || !got.GaveUp {
		t.Errorf("a run at a rate beyond reach ended with %+v and %v", got, err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), duration)
	defer cancel()
	if _, err := aimed(t, mixed, serve(t, bare.Spec{}), false).Produce(ctx, Run{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a run against a silent server ended with %v", err)
	}
}

func TestProduceChecksEveryAnswer(t *testing.T) {
	d := newestKafka(New("t", tiny))
	edited := func(edit func(*kmsg.ProduceResponseTopicPartition)) []byte {
		var resp kmsg.ProduceResponse
		if err := d.decodeAnswer(d.CannedProduce(), &resp); err != nil {
			t.Fatal(err)
		}
		edit(&resp.Topics[0].Partitions[0])
		return d.answerFrame(&resp)
	}
	misnumbered := d.CannedProduce()
	misnumbered[lengthBytes+3] = 9
	for want, answer := range map[string][]byte{
		"CORRUPT_MESSAGE":       edited(func(p *kmsg.ProduceResponseTopicPartition) { p.ErrorCode = int16(errcode.CorruptMessage) }),
		"partitions asked for":  d.produceAnswer(1, 0),
		"at offset 7, not 0":    d.produceAnswer(0, 7),
		"correlation id 9":      misnumbered,
		"is this a Kafka port?": []byte("HTTP/1.1 400 Bad Request\r\n"),
	} {
		_, err := aimed(t, tiny, serve(t, bare.Spec{Answer: answer}), true).Produce(t.Context(), Run{Bytes: 1000})
		wantError(t, err, want)
	}
	_, err := aimed(t, tiny, serve(t, bare.Spec{Answer: bytes.Repeat(d.CannedProduce(), 2)}), false).Produce(t.Context(), Run{Bytes: 1000})
	wantError(t, err, "to no request")

	harmless := edited(func(p *kmsg.ProduceResponseTopicPartition) { p.LogStartOffset = 5 })
	if _, err := aimed(t, tiny, serve(t, bare.Spec{Answer: harmless}), false).Produce(t.Context(), Run{Bytes: 1000}); err != nil {
		t.Errorf("a moved log start failed the run: %v", err)
	}
}

func TestFetchChecksEveryBatch(t *testing.T) {
	w := aimed(t, shape(1024, 15, 1, 5), Endpoint{Canned: true}, true)
	w.writers[0].sent = 3
	stamped := func(slot int, offset int64) []byte {
		b := slices.Clone(w.cycles[0][slot])
		b.Stamp(offset, 0)
		return b
	}
	flipped := stamped(1, 15)
	flipped[len(flipped)-2] ^= 1
	for want, partition := range map[string]kmsg.FetchResponseTopicPartition{
		"": {RecordBatches: slices.Concat(stamped(0, 0), stamped(1, 15), stamped(2, 30), stamped(3, 45)[:100])},
		"offset 15: the batch starts at offset 30":  {RecordBatches: slices.Concat(stamped(0, 0), stamped(2, 30))},
		"offset 15: the batch differs":              {RecordBatches: slices.Concat(stamped(0, 0), flipped)},
		"offset 30: the batch differs":              {RecordBatches: slices.Concat(stamped(0, 0), stamped(1, 15), stamped(1, 30))},
		"offset 0: the batch claims to be 12 bytes": {RecordBatches: make([]byte, 100)},
		"OFFSET_OUT_OF_RANGE":                       {ErrorCode: int16(errcode.OffsetOutOfRange)},
		"partitions asked for":                      {Partition: 4},
	} {
		answer := newestKafka(w).answerFrame(&kmsg.FetchResponse{Topics: []kmsg.FetchResponseTopic{{Partitions: []kmsg.FetchResponseTopicPartition{partition}}}})
		w.writers[0].addr = serve(t, bare.Spec{Answer: answer}).Addr
		if got, err := w.Fetch(t.Context(), Run{}); want != "" {
			wantError(t, err, want)
		} else if err != nil || got.Records != 45 {
			t.Errorf("read %d of 45 records, with error %v", got.Records, err)
		}
	}
}

func TestFetchRepeatsUntilItsBound(t *testing.T) {
	w := New("t", mixed)
	head, records, tail := w.CannedFetch(0)
	if err := w.Use(t.Context(), serveRecords(t, head, records, tail)); err != nil {
		t.Fatal(err)
	}
	if got, err := w.Fetch(t.Context(), Run{Bytes: 10 << 20}); err != nil || got.Bytes < 10<<20 {
		t.Errorf("read %d bytes with error %v", got.Bytes, err)
	}
}

func TestVerifyNoticesLostRecords(t *testing.T) {
	answer := newestKafka(New("t", tiny)).answerFrame(&kmsg.ListOffsetsResponse{Topics: []kmsg.ListOffsetsResponseTopic{{
		Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 9}},
	}}})
	w := aimed(t, tiny, serve(t, bare.Spec{Answer: answer}), true)
	w.writers[0].sent = 10
	wantError(t, w.Verify(t.Context()), "partition 0 ends at offset 9, but what was written to it ends at 10")
}

func TestFixedRateCountsFromWhenARequestWasDue(t *testing.T) {
	const requests, stall = 50, 200 * time.Millisecond
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	w := aimed(t, tiny.with(func(t *Traffic) { t.Rate = 1000 }), Endpoint{Addr: listener.Addr().String(), Canned: true}, false)
	request := newestKafka(w).produceFrame(0, w.cycles[0][0])
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		for pause := stall; err == nil; pause = 0 {
			if _, err = io.ReadFull(conn, request); err == nil {
				time.Sleep(pause) // the fault's length, not a wait
				_, err = conn.Write(w.CannedProduce())
			}
		}
	}()
	result, err := w.Produce(t.Context(), Run{Duration: requests * time.Millisecond})
	if err != nil || result.Records != requests {
		t.Fatalf("%d of %d requests were sent, with error %v", result.Records, requests, err)
	}
	// Only the first request was on the wire during the stall, but all that came due waited for it.
	if least := time.Duration(result.Latency.Min()); least < stall-requests*time.Millisecond {
		t.Errorf("a request took only %v, which hides the stall", least)
	}
}

func TestConnectionsGetPartitionsOfOneLeaderEvenly(t *testing.T) {
	for _, test := range []struct {
		leaders     string
		connections int
		want        string
	}{
		{"aaaaa", 2, "a[0 2 4] a[1 3]"},
		{"abcabc", 1, "a[0 3] b[1 4] c[2 5]"},
		{"abaaa", 3, "a[0 3] b[1] a[2 4]"},
		{"ab", 5, "a[0] b[1] a[0] b[1] a[0]"},
	} {
		w := New("t", shape(1, 1, test.connections, 1))
		w.layOut(strings.Split(test.leaders, ""))
		var got []string
		for _, writer := range w.writers {
			got = append(got, fmt.Sprint(writer.addr, writer.partitions))
		}
		if strings.Join(got, " ") != test.want {
			t.Errorf("%+v: got %v", test, got)
		}
	}
}
