package netloop

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/zerocopy"
)

func tlsConfigs(t *testing.T) (server, client *tls.Config) {
	authority := certstest.NewAuthority(t)
	client = authority.ClientConfig(authority.Issue("alice"))
	client.ServerName, client.DynamicRecordSizingDisabled = "broker", true
	return &tls.Config{
		Certificates: []tls.Certificate{authority.Issue("broker", "broker").Certificate},
		ClientAuth:   tls.RequireAndVerifyClientCert, ClientCAs: client.RootCAs,
	}, client
}

func startTLS(t *testing.T, options Options) *fixture {
	t.Helper()
	f := startEngine(t, options)
	var server *tls.Config
	server, f.client = tlsConfigs(t)
	listener := f.listen()
	f.addr = listener.Addr().String()
	f.check(f.engine.ServeTLS(listener, server, f.open))
	return f
}

type storedFile struct {
	fd, sizeBytes atomic.Int64
	queued        atomic.Int64
}

func (s *storedFile) Fd() int  { return int(s.fd.Load()) }
func (s *storedFile) Release() { s.queued.Add(-1) }

func (s *storedFile) addTo(queue *zerocopy.Queue, positionBytes int) {
	s.queued.Add(1)
	queue.AddFile(s, int64(positionBytes), int(s.sizeBytes.Load())-positionBytes)
}

func (f *fixture) store(content []byte) *os.File {
	stored, err := os.Create(filepath.Join(f.TempDir(), "stored"))
	f.check(err)
	f.Cleanup(func() { f.shutdown(); _ = stored.Close() })
	_, err = stored.Write(content)
	f.check(err)
	f.stored.fd.Store(int64(stored.Fd()))
	f.stored.sizeBytes.Store(int64(len(content)))
	return stored
}

func fileFrom(positionBytes int) []byte {
	return frame(file, binary.BigEndian.AppendUint32(nil, uint32(positionBytes)))
}

func noise(sizeBytes int) []byte {
	data := make([]byte, sizeBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

// tap lies under a client's TLS. Once it holds, it keeps what the client writes instead of sending it.
type tap struct {
	*net.TCPConn
	holding  bool
	held     []byte
	sawClose bool
}

func (t *tap) Write(data []byte) (int, error) {
	if !t.holding {
		return t.TCPConn.Write(data)
	}
	t.held = append(t.held, data...)
	return len(data), nil
}

func (t *tap) Read(into []byte) (int, error) {
	n, err := t.TCPConn.Read(into)
	t.sawClose = t.sawClose || err != nil
	return n, err
}

func (f *fixture) dialTapped() (*tls.Conn, *tap) {
	under := &tap{TCPConn: f.dialTCP(f.addr)}
	conn := tls.Client(under, f.client)
	f.roundTrip(conn, frame(echo, nil))
	under.holding = true
	return conn, under
}

func (f *fixture) readBytes() (total int) {
	f.engine.eachConn(func(c *Conn) { total += c.input.readBytes })
	return total
}

func TestRecordsMayBeSplitAnywhere(t *testing.T) {
	for name, change := range map[string]func(*tls.Config){
		"TLS 1.3": func(*tls.Config) {},
		"TLS 1.2": func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 },
		"TLS 1.2 CBC": func(c *tls.Config) {
			c.MaxVersion, c.CipherSuites = tls.VersionTLS12, []uint16{tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := startTLS(t, Options{})
			close(f.gate)
			change(f.client)
			conn, under := f.dialTapped()
			f.send(conn, frame(whoami, nil))
			stream := slices.Concat(frame(slow, noise(100)), frame(echo, noise(100<<10)), frame(later, noise(20<<10)), frame(echo, nil))
			f.send(conn, stream)
			f.check(conn.CloseWrite())
			f.check(under.SetWriteDeadline(time.Now().Add(patience)))

			random, sentBytes := rand.New(rand.NewPCG(1, 1)), f.readBytes()
			for rest := under.held; len(rest) > 0; {
				f.eventually("the last piece has been read", func() bool { return f.readBytes() == sentBytes })
				n := 1 // through the first headers and the close_notify
				if len(under.held)-len(rest) > 40 && len(rest) > 40 {
					n += random.IntN(min(len(rest)-40, 9000))
				}
				f.send(under.TCPConn, rest[:n])
				rest, sentBytes = rest[n:], sentBytes+n
			}
			f.expect(conn, slices.Concat(frame(whoami, []byte("alice")), stream))
			if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) || under.sawClose {
				t.Errorf("the answers were not followed by close_notify: %v", err)
			}
		})
	}
}

func TestInputBehindAPauseIsAnsweredThoughNoMoreArrives(t *testing.T) {
	for name, end := range map[string]func(*tls.Conn) error{"close_notify": (*tls.Conn).CloseWrite, "only a FIN": func(*tls.Conn) error { return nil }} {
		t.Run(name, func(t *testing.T) {
			f := startTLS(t, Options{})
			conn, under := f.dialTapped()
			stream := slices.Concat(frame(slow, noise(70<<10)), frame(later, noise(1000)), bytes.Repeat(frame(later, noise(3000)), 5))
			f.send(conn, stream)
			f.check(errors.Join(end(conn), under.SetWriteDeadline(time.Now().Add(patience))))
			f.send(under.TCPConn, under.held)
			f.check(under.CloseWrite())
			<-f.entered
			close(f.gate)
			f.expect(conn, stream)
			f.expectClosed(conn)
		})
	}
}

func TestAFileIsSentInPiecesToASlowReader(t *testing.T) {
	f := startTLS(t, Options{})
	content := noise(16 << 20)
	f.store(content)
	conn := f.dial()
	between := frame(echo, []byte("between"))
	f.send(conn, slices.Concat(fileFrom(len(content)-10), between, fileFrom(3), between))
	f.eventually("it is blocked", func() bool { return f.usedBytes() > 0 })
	if held := f.usedBytes(); held > 2*pieceBytes {
		t.Errorf("a stalled reader of a file holds %d bytes", held)
	}
	f.expect(conn, slices.Concat(content[len(content)-10:], between, content[3:], between))
}

func TestAFileThatEndsEarlyClosesTheConnection(t *testing.T) {
	f := startTLS(t, Options{})
	f.check(f.store(noise(1000)).Truncate(500))
	conn := f.dial()
	f.send(conn, fileFrom(0))
	f.expectClosed(conn)
	if !f.logged("the file ends at byte 500") {
		t.Error("the cause was not logged")
	}
}

func TestBadRecordsCloseTheConnectionWithTheirCause(t *testing.T) {
	for cause, spoil := range map[string]func(record []byte){
		"bad record MAC":             func(record []byte) { record[len(record)-1] ^= 1 },
		"a TLS record claims 65540":  func(record []byte) { record[3], record[4] = 0xff, 0xff },
		"received record with versi": func(record []byte) { record[1] = 0 },
	} {
		f := startTLS(t, Options{})
		conn, under := f.dialTapped()
		f.send(conn, frame(echo, nil))
		spoil(under.held)
		f.send(under.TCPConn, under.held)
		f.expectClosed(conn)
		f.eventually(cause+" is logged", func() bool { return f.logged(cause) })
	}
}

func TestIdleTLSConnectionsKeepNoBuffers(t *testing.T) {
	f := startTLS(t, Options{})
	heapBytes := func() int {
		runtime.GC()
		runtime.GC() // a pool lasts for two
		var stats runtime.MemStats
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	use := func() { // only the client's socket stays
		f.roundTrip(tls.Client(f.dialTCP(f.addr), f.client), frame(echo, make([]byte, 40<<10)))
	}
	use()
	use()
	const count = 100
	before := heapBytes()
	for range count {
		use()
	}
	if each := (heapBytes() - before) / count; each > 12<<10 {
		t.Errorf("an idle connection takes %d bytes", each)
	}
}
