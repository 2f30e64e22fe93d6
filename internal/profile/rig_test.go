package profile

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/metrics/tally"
	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/profile/report"
	"github.com/penstock-broker/penstock/netloop"
)

// patience only ends a hang.
const patience = time.Minute

// requireProbes skips a test where the machine allows none.
func requireProbes(t *testing.T) {
	t.Helper()
	gaps := missingForMarkers(&process{})
	if _, err := os.Stat("/sys/kernel/btf/vmlinux"); err != nil {
		gaps = append(gaps, btfGap(err))
	}
	switch {
	case len(gaps) == 0:
	case os.Getenv("PENSTOCK_TEST_REQUIRE_ROOT") != "":
		t.Fatalf("PENSTOCK_TEST_REQUIRE_ROOT is set, but %s", gaps[0].Why)
	default:
		t.Skipf("needs root, uprobes and BTF: %s", gaps[0].Why)
	}
}

func startSession(t *testing.T, o Options) *Session {
	t.Helper()
	requireProbes(t)
	s, err := Start(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(s.Close)
	if gaps := s.Unavailable(); len(gaps) > 0 {
		t.Fatalf("the profile is not whole: %+v", gaps)
	}
	return s
}

// await reads until a report will do. A client has its answer before the broker has marked it as sent.
func await(t *testing.T, s *Session, what string, done func(*report.Report) bool) *report.Report {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(2 * time.Millisecond) {
		r, err := s.Read()
		if err != nil {
			t.Fatal(err)
		}
		if done(r) {
			return r
		}
		if time.Now().After(deadline) {
			_ = report.WriteText(t.Output(), r)
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func awaitCount(t *testing.T, s *Session, protocol, name string, count int) (*report.Report, report.Operation) {
	t.Helper()
	r := await(t, s, protocol+" "+name, func(r *report.Report) bool { return operationIn(r, protocol, name).Total.Count >= uint64(count) })
	return r, operationIn(r, protocol, name)
}

func operationIn(r *report.Report, protocol, name string) report.Operation {
	if i := slices.IndexFunc(r.Operations, func(o report.Operation) bool { return o.Protocol == protocol && o.Name == name }); i >= 0 {
		return r.Operations[i]
	}
	return report.Operation{}
}

func stageIn(o report.Operation, stage report.Stage) report.Latency {
	if i := slices.IndexFunc(o.Stages, func(s report.StageLatency) bool { return s.Stage == stage }); i >= 0 {
		return o.Stages[i].Latency
	}
	return report.Latency{}
}

// toy is a server in this process whose requests do just what a test says. It
// echoes frames that start with their size, and calls them Kafka's Produce.
type toy struct {
	conn    *netloop.Conn
	work    func(probe.Span)
	latency tally.Histogram
}

func startToy(t *testing.T, work func(probe.Span)) net.Conn {
	t.Helper()
	return startToyOn(t, netloop.IO(harness.IO()), work)
}

func startToyOn(t *testing.T, io netloop.IO, work func(probe.Span)) net.Conn {
	t.Helper()
	engine, err := netloop.Start(netloop.Options{IO: io})
	if err != nil {
		t.Fatal(err)
	}
	listener, err := netloop.Listen("tcp", "127.0.0.1:0")
	if err == nil {
		err = engine.Serve(listener, func(conn *netloop.Conn) netloop.Handler { return &toy{conn: conn, work: work} })
	}
	if err != nil {
		t.Fatal(err)
	}
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_, _, _ = client.Close(), engine.Shutdown(t.Context()), listener.Close()
	})
	return client
}

func (y *toy) Receive(input []byte) (consumedBytes, frameBytes int) {
	for {
		rest := input[consumedBytes:]
		if len(rest) < 4 {
			return consumedBytes, min(len(rest), 1) * 4
		}
		sizeBytes := int(binary.BigEndian.Uint32(rest))
		if len(rest) < sizeBytes {
			return consumedBytes, sizeBytes
		}
		request := y.conn.Probe().Begin(probe.Kafka, sizeBytes)
		request.From(probe.Handle, "toy")
		y.work(request.Span)
		request.Enter(probe.Encode)
		y.conn.Output().AddBytes(rest[:sizeBytes])
		y.conn.Probe().Answered(request, &y.latency, sizeBytes, false)
		consumedBytes += sizeBytes
	}
}

func (*toy) Busy() bool  { return false }
func (*toy) InputEnded() {}
func (*toy) Closed()     {}

func toyFrame(sizeBytes int) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(sizeBytes)), make([]byte, sizeBytes-4)...)
}

// echo sends frames in one write, rounds times over.
func echo(t *testing.T, client net.Conn, rounds, frames int) {
	t.Helper()
	data := slices.Repeat(toyFrame(16), frames)
	for range rounds {
		if _, err := client.Write(data); err != nil {
			t.Fatal(err)
		}
		if _, err := io.ReadFull(client, data); err != nil {
			t.Fatal(err)
		}
	}
}
