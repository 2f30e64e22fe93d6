package faults

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	crowdSize = 300
	// crowdMaxBytes bounds what a crowd sends in all, should the broker keep
	// taking it. It is several times the memory that the broker may use.
	crowdMaxBytes = 1 << 30
)

// crowd is many connections that each send the same bytes and never read.
type crowd struct {
	conns     []net.Conn
	writers   sync.WaitGroup
	sentBytes atomic.Int64
	settled   atomic.Int32 // writers that have finished, or been held back at least once
}

// startCrowd returns once the broker has taken all that it will of payload from each
// connection. They go to the port of the protocol that payload is in.
func startCrowd(t *testing.T, broker *harness.Process, payload []byte) *crowd {
	t.Helper()
	c := &crowd{}
	t.Cleanup(c.disperse)
	address := broker.KafkaAddr
	if bytes.HasPrefix(payload, []byte(native.Magic)) {
		address = broker.NativeAddr
	}
	dialer := net.Dialer{Control: shrinkSocket}
	for range crowdSize {
		conn, err := dialer.DialContext(fixture.Context(t), "tcp", address)
		fixture.Must(t, "connect", err)
		c.conns = append(c.conns, conn)
	}
	for _, conn := range c.conns {
		c.writers.Go(func() { c.send(conn, payload) })
	}
	fixture.Eventually(t, "the crowd to settle", func() error {
		if settled := c.settled.Load(); settled < crowdSize {
			return fmt.Errorf("%d of %d connections", settled, crowdSize)
		}
		return nil
	})
	return c
}

// send keeps pushing after it is held back, to take any room that the broker frees.
func (c *crowd) send(conn net.Conn, payload []byte) {
	settle := sync.OnceFunc(func() { c.settled.Add(1) })
	defer settle()
	for len(payload) > 0 && c.sentBytes.Load() < crowdMaxBytes {
		_ = conn.SetWriteDeadline(time.Now().Add(300 * time.Millisecond)) // Write reports a closed connection
		sent, err := conn.Write(payload[:min(len(payload), 256<<10)])
		payload = payload[sent:]
		c.sentBytes.Add(int64(sent))
		if errors.Is(err, os.ErrDeadlineExceeded) {
			settle()
		} else if err != nil {
			return // the broker may hang up on such a client
		}
	}
}

func (c *crowd) disperse() {
	for _, conn := range c.conns {
		_ = conn.Close()
	}
	c.writers.Wait()
}

// shrinkSocket leaves the kernel little room on either side, so that a stall
// reaches the broker at once. The segment size of loopback alone would give the
// broker's socket megabytes.
func shrinkSocket(_, _ string, raw syscall.RawConn) error {
	var optionsErr error
	err := raw.Control(func(fd uintptr) {
		optionsErr = errors.Join(
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_RCVBUF, 4<<10),
			syscall.SetsockoptInt(int(fd), syscall.SOL_SOCKET, syscall.SO_SNDBUF, 64<<10),
			syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1460),
		)
	})
	return errors.Join(err, optionsErr)
}
