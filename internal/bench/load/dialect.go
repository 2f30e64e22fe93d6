package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/penstock-broker/penstock/codec/batch"
)

const (
	// stallTimeout is how long a server may answer nothing before the run fails.
	stallTimeout  = time.Minute
	timeoutMillis = 30_000
	clientID      = "bench"

	// The Java consumer's defaults.
	partitionMaxBytes = 1 << 20
	fetchMaxBytes     = 50 << 20
	fetchWaitMillis   = 500

	// maxAnswerBytes is above any answer asked for, and stops a wrong length from exhausting memory.
	maxAnswerBytes = 128 << 20
)

// A dialect is one protocol's way to deal with a workload's topic. Each administrative request has a connection of its
// own, so that nothing stays open to disturb a measurement.
type dialect interface {
	createTopic(ctx context.Context) error
	deleteTopic(ctx context.Context) error
	// describe returns the address of each partition's leader, and whether all replicas are in sync.
	describe(ctx context.Context) (leaders []string, inSync bool, err error)
	endOffsets(ctx context.Context, leader string, partitions []int32) ([]int64, error)

	// connect returns a connection that the broker has answered, and that is ready for those partitions.
	connect(ctx context.Context, addr string, partitions []int32) (net.Conn, error)
	// frameSize returns the whole size of the frame that data starts with, or 0 if data is too short to tell.
	frameSize(data []byte) (int, error)
	producing(w *writer) produceWire
	reading(r *reader) readWire
}

// produceWire encodes and decodes for one producing connection. A request's id is its number, wrapped.
type produceWire interface {
	// frames returns count requests, from the first on. They last until the next call.
	frames(first int64, count int) []byte
	// acks appends what an answer acknowledges.
	acks(into []ack, frame []byte) ([]ack, error)
}

type ack struct {
	id         uint32
	baseOffset int64
}

// readWire encodes and decodes for one reader.
type readWire interface {
	// request returns what to send now, if anything.
	request() []byte
	// answer passes each partition's batches to take, with the position of its cursor.
	answer(frame []byte, take func(cursor int, batches batch.Batch) error) error
}

var errWrongPartitions = errors.New("the answer does not name exactly the partitions asked for")

func refusal(code int16, message string) error {
	err := kerr.ErrorForCode(code)
	if err != nil && message != "" {
		return fmt.Errorf("%w (%s)", err, message)
	}
	return err
}

// converse dials, and runs an exchange that ends with ctx or after stallTimeout. The caller closes the connection.
func (at *Endpoint) converse(ctx context.Context, addr string, exchange func(net.Conn) error) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	network := "tcp"
	if path, local := strings.CutPrefix(addr, "unix:"); local {
		network, addr = "unix", path
	}
	socket, err := (&net.Dialer{KeepAlive: -1}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	conn, err := at.secure(ctx, socket, addr)
	if err == nil {
		err = exchange(conn)
	}
	if !stop() {
		err = context.Cause(ctx)
	}
	if err != nil {
		_ = socket.Close()
		return nil, err
	}
	return conn, nil
}

// hangUp ends a conversation that was only for its exchange.
func hangUp(conn net.Conn, err error) error {
	if err == nil {
		_ = conn.Close()
	}
	return err
}

// readFrame reads one frame, and nothing beyond it.
func readFrame(conn net.Conn, d dialect, headerBytes int) ([]byte, error) {
	header := make([]byte, headerBytes)
	if _, err := io.ReadFull(conn, header); err != nil {
		return nil, err
	}
	size, err := d.frameSize(header)
	if err != nil {
		return nil, err
	}
	frame := append(make([]byte, 0, size), header...)[:size]
	_, err = io.ReadFull(conn, frame[headerBytes:])
	return frame, err
}

// frameRing is a writer's cycle of requests twice over, so that any window of them is one slice.
type frameRing struct {
	data   []byte
	starts []int // of each frame, and of the end
}

func newFrameRing(w *writer, frameOf func(batch.Batch) []byte) frameRing {
	r := frameRing{starts: []int{0}}
	for i := range 2 * len(w.cycle) {
		r.data = append(r.data, frameOf(w.batchOf(int64(i)))...)
		r.starts = append(r.starts, len(r.data))
	}
	return r
}

// window returns count frames, after letting address fill in what differs from one round to the next.
func (r *frameRing) window(first int64, count int, address func(frame []byte, request int64)) []byte {
	starts := r.starts[first%int64(len(r.starts)/2):]
	for i := range count {
		address(r.data[starts[i]:], first+int64(i))
	}
	return r.data[starts[0]:starts[count]]
}
