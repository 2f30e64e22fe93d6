// Package bare is a server that only moves bytes, to show what the machine allows.
//
// It reads nothing of a request but its length, and gives every request the same answer. One thread runs one epoll
// loop, with one read and one write for all the requests that arrive together.
package bare

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/bench/rawio"
)

const (
	// readBytes is large enough to spread the cost of a system call and small enough to stay in the CPU's cache.
	readBytes = 256 << 10
	// answersPerWrite is more than any workload keeps in flight; a deeper pipeline takes several writes.
	answersPerWrite = 64
	cancelCheck     = 50 * time.Millisecond
)

// Spec says which bytes to move.
type Spec struct {
	// Answer is sent for each request. With a Source it is only the start of each answer.
	Answer []byte
	// StoreDir, if set, gets a file for each connection, to which all it sends is written before it is answered.
	StoreDir string
	// Source, if set, is a file of ranges of RangeBytes each. Every answer sends the next one with sendfile, then Tail.
	Source     string
	RangeBytes int
	Tail       []byte
	// Deliveries, if set, make a consumer of each connection that starts with a Fetch. Its requests wait for those of
	// other connections, and Deliveries[n-1] is the answer that stands for n of them.
	Deliveries [][]byte
}

// Server listens on a free loopback port.
type Server struct {
	spec     Spec
	listener rawio.Socket
	poller   *rawio.Poller
	peers    map[int32]*peer // by descriptor
	buffer   []byte
	answers  []byte // spec.Answer, answersPerWrite times

	source         *os.File
	sourceBytes    int64
	nextRangeBytes int64

	consumers []*peer
}

// Listen opens the port and the source file. The caller must Close the server.
func Listen(spec Spec) (*Server, error) {
	poller, err := rawio.NewPoller()
	if err != nil {
		return nil, err
	}
	s := &Server{
		spec: spec, listener: -1, poller: poller, peers: map[int32]*peer{},
		buffer: make([]byte, readBytes), answers: bytes.Repeat(spec.Answer, answersPerWrite),
	}
	if err := errors.Join(s.openSource(), s.openPort()); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Server) openSource() (err error) {
	if s.spec.Source == "" {
		return nil
	}
	if s.source, err = os.Open(s.spec.Source); err != nil {
		return err
	}
	info, err := s.source.Stat()
	if err != nil {
		return err
	}
	s.sourceBytes = info.Size()
	if s.spec.RangeBytes <= 0 || s.sourceBytes == 0 || s.sourceBytes%int64(s.spec.RangeBytes) != 0 {
		return fmt.Errorf("%s has %d bytes, which is not a number of ranges of %d", s.spec.Source, s.sourceBytes, s.spec.RangeBytes)
	}
	return nil
}

var loopback = [4]byte{127, 0, 0, 1}

func (s *Server) openPort() error {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	s.listener = rawio.Socket(fd)
	return errors.Join(
		unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1), // accepted sockets inherit it
		unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}),
		unix.Listen(fd, unix.SOMAXCONN),
		s.poller.Add(s.listener, fd),
	)
}

// Addr returns the host and port to connect to.
func (s *Server) Addr() (string, error) {
	name, err := unix.Getsockname(int(s.listener))
	bound, ok := name.(*unix.SockaddrInet4)
	if !ok {
		return "", fmt.Errorf("read the listener's address: %w", err)
	}
	return netip.AddrPortFrom(netip.AddrFrom4(bound.Addr), uint16(bound.Port)).String(), nil
}

// Serve answers requests until ctx ends, or until something other than a client fails.
func (s *Server) Serve(ctx context.Context) error {
	for ctx.Err() == nil {
		events, err := s.poller.Wait(cancelCheck)
		if err != nil {
			return err
		}
		for _, event := range events {
			if err := s.handle(event.Fd); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Server) handle(fd int32) error {
	p := s.peers[fd]
	if p == nil {
		return s.accept()
	}
	err := s.serve(p)
	if hungUp(err) {
		p.close()
		delete(s.peers, fd)
		s.consumers = slices.DeleteFunc(s.consumers, func(other *peer) bool { return other == p })
		return nil
	}
	return err
}

func (s *Server) accept() error {
	fd, _, err := unix.Accept4(int(s.listener), unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC)
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.ECONNABORTED) {
		return nil
	} else if err != nil {
		return fmt.Errorf("accept: %w", err)
	}
	p := &peer{socket: rawio.Socket(fd)}
	s.peers[int32(fd)] = p
	if s.spec.StoreDir != "" {
		if p.store, err = os.CreateTemp(s.spec.StoreDir, "requests-"); err != nil {
			return err
		}
	}
	return s.poller.Add(p.socket, fd)
}

// Close releases the port, the connections and the files. Serve must have returned.
func (s *Server) Close() {
	for _, p := range s.peers {
		p.close()
	}
	_ = s.source.Close()
	_ = s.listener.Close()
	_ = s.poller.Close()
}
