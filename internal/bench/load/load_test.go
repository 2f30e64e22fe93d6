package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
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
	tiny  = Traffic{RecordBytes: 100, RecordsPerBatch: 1, Connections: 1, InFlight: 1}
	mixed = Traffic{RecordBytes: 1024, RecordsPerBatch: 15, Connections: 3, InFlight: 5}
)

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
			req := kmsg.ProduceRequest{Version: produceVersion}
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
		"sent singly":            {Traffic{RecordBytes: 100, RecordsPerBatch: 1, Connections: 4, InFlight: 5, SendSingly: true}, 20_000},
		"deeper than one write":  {Traffic{RecordBytes: 10, RecordsPerBatch: 1, Connections: 1, InFlight: 300}, 10_000},
		"larger than the socket": {Traffic{RecordBytes: 1024, RecordsPerBatch: 967, Connections: 1, InFlight: 8}, 4 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			w, dir := New("t", test.traffic), t.TempDir()
			got, err := w.Produce(t.Context(), serve(t, bare.Spec{Answer: w.CannedProduce(), StoreDir: dir}), Limit{Bytes: test.limitBytes})
			if err != nil {
				t.Fatal(err)
			}
			records, sizeBytes := storedRecords(t, dir, w.Partitions())
			if !slices.Equal(got.Partitions, records) || got.RequestBytes != sizeBytes {
				t.Errorf("counted %v records in %d bytes; the server got %v in %d", got.Partitions, got.RequestBytes, records, sizeBytes)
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
	w := New("t", mixed)
	const duration = 10 * time.Millisecond
	got, err := w.Produce(t.Context(), serve(t, bare.Spec{Answer: w.CannedProduce()}), Limit{Duration: duration})
	if err != nil || got.Elapsed < duration {
		t.Errorf("a run of %v ended after %v with error %v", duration, got.Elapsed, err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), duration)
	defer cancel()
	silent := serve(t, bare.Spec{})
	if _, err := w.Produce(ctx, silent, Limit{}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a run against a silent server ended with %v", err)
	}
}

func TestProduceChecksEveryAnswer(t *testing.T) {
	w := New("t", tiny)
	edited := func(edit func(*kmsg.ProduceResponseTopicPartition)) []byte {
		resp := kmsg.ProduceResponse{Version: produceVersion}
		if err := decodeAnswer(w.CannedProduce(), 0, &resp); err != nil {
			t.Fatal(err)
		}
		edit(&resp.Topics[0].Partitions[0])
		return answerFrame(&resp)
	}
	misnumbered := w.CannedProduce()
	misnumbered[lengthBytes+3] = 9
	for want, answer := range map[string][]byte{
		"CORRUPT_MESSAGE":       edited(func(p *kmsg.ProduceResponseTopicPartition) { p.ErrorCode = int16(errcode.CorruptMessage) }),
		"partitions asked for":  w.produceAnswer(1, 0),
		"at offset 0, not 1":    w.CannedProduce(),
		"correlation id 9":      misnumbered,
		"is this a Kafka port?": []byte("HTTP/1.1 400 Bad Request\r\n"),
		"to no request":         bytes.Repeat(w.CannedProduce(), 2),
	} {
		to := serve(t, bare.Spec{Answer: answer})
		_, err := w.Produce(t.Context(), Endpoint{Addr: to.Addr}, Limit{Bytes: 1000})
		wantError(t, err, want)
	}

	harmless := edited(func(p *kmsg.ProduceResponseTopicPartition) { p.LogStartOffset = 5 })
	if _, err := w.Produce(t.Context(), serve(t, bare.Spec{Answer: harmless}), Limit{Bytes: 1000}); err != nil {
		t.Errorf("a moved log start failed the run: %v", err)
	}
}

func TestFetchReadsToTheEndOnceOrRepeatedly(t *testing.T) {
	w := New("t", mixed)
	head, records, tail := w.CannedFetch()
	from := serveRecords(t, head, records, tail)
	perAnswer := int64(len(records) / len(w.cycles[0][0]) * mixed.RecordsPerBatch)
	ends := []int64{3 * perAnswer, 0, perAnswer}

	once, err := w.Fetch(t.Context(), from, ends, Limit{})
	if err != nil || !slices.Equal(once.Partitions, ends) {
		t.Fatalf("read %v of %v records with error %v", once.Partitions, ends, err)
	}
	if again, err := w.Fetch(t.Context(), from, ends, Limit{Bytes: 3 * once.Bytes}); err != nil || again.Bytes < 3*once.Bytes {
		t.Errorf("read %d of %d bytes with error %v", again.Bytes, 3*once.Bytes, err)
	}
}

func TestFetchChecksEveryBatch(t *testing.T) {
	w := New("t", mixed)
	head, records, tail := w.CannedFetch()
	ends := []int64{1}

	unstamped := serveRecords(t, head, records, tail)
	_, err := w.Fetch(t.Context(), Endpoint{Addr: unstamped.Addr}, ends, Limit{})
	wantError(t, err, "offset 15: the batch starts at offset 0")

	records[len(records)-2] ^= 1
	_, err = w.Fetch(t.Context(), serveRecords(t, head, records, tail), ends, Limit{})
	wantError(t, err, "differs from the one produced")

	for want, code := range map[string]errcode.Code{"no whole batch": errcode.None, "OFFSET_OUT_OF_RANGE": errcode.OffsetOutOfRange} {
		answer := answerFrame(&kmsg.FetchResponse{Version: fetchVersion, Topics: []kmsg.FetchResponseTopic{{
			Partitions: []kmsg.FetchResponseTopicPartition{{ErrorCode: int16(code), RecordBatches: records[:100]}},
		}}})
		_, err = w.Fetch(t.Context(), serve(t, bare.Spec{Answer: answer}), ends, Limit{})
		wantError(t, err, want)
	}
}

func TestVerifyNoticesLostRecords(t *testing.T) {
	answer := answerFrame(&kmsg.ListOffsetsResponse{Version: 6, Topics: []kmsg.ListOffsetsResponseTopic{{
		Partitions: []kmsg.ListOffsetsResponseTopicPartition{{Offset: 9}},
	}}})
	err := New("t", tiny).Verify(t.Context(), serve(t, bare.Spec{Answer: answer}), Result{Partitions: []int64{10}})
	wantError(t, err, "end at offsets [9], but [10] records were acknowledged")
}

func TestFixedRateCountsFromWhenARequestWasDue(t *testing.T) {
	const interval, stall = time.Millisecond, 100 * time.Millisecond
	traffic := tiny
	traffic.Interval = interval
	w := New("t", traffic)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		defer conn.Close()
		time.Sleep(stall) // the fault's length, not a wait
		request := make([]byte, w.newProducer(0, true).frameBytes)
		for err == nil {
			if _, err = io.ReadFull(conn, request); err == nil {
				_, err = conn.Write(w.CannedProduce())
			}
		}
	}()
	result, err := w.Produce(t.Context(), Endpoint{Addr: listener.Addr().String(), Canned: true}, Limit{Duration: stall / 2})
	if err != nil {
		t.Fatal(err)
	}
	if most := int64(result.Elapsed / interval); result.Records > most || result.Records < 2 {
		t.Errorf("%d requests were sent in %v", result.Records, result.Elapsed)
	}
	// Only the first request was on the wire during the stall, but all that came due waited for it.
	if median := time.Duration(result.Latency.ValueAtPercentile(50)); median < time.Duration(result.Records/4)*interval {
		t.Errorf("the median of %d requests is %v, which hides the stall", result.Records, median)
	}
}
