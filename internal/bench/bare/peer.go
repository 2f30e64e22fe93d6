package bare

import (
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/bench/rawio"
)

type peer struct {
	store       *os.File
	spareBytes  int64 // reserved in store beyond storedBytes
	storedBytes int64

	socket  rawio.Socket
	frames  frameCounter
	owed    int  // answers not yet begun
	blocked bool // watched for room to write, and not read meanwhile

	known, consumer bool
	undelivered     int // requests of producers that a consumer has yet to hear of

	// What is left of the answers begun, in the order of sending.
	head               []byte
	rangePositionBytes int64
	rangeBytes         int
	tail               []byte
}

func (p *peer) close() {
	_ = p.socket.Close()
	_ = p.store.Close()
}

func hungUp(err error) bool {
	return err != nil && (errors.Is(err, io.EOF) || errors.Is(err, unix.ECONNRESET) || errors.Is(err, unix.EPIPE))
}

func (s *Server) serve(p *peer) error {
	if !p.blocked {
		if err := s.receive(p); err != nil {
			return err
		}
	}
	return s.flush(p)
}

func (s *Server) flush(p *peer) error {
	blocked, err := s.answer(p)
	if err != nil || blocked == p.blocked {
		return err
	}
	p.blocked = blocked
	if blocked {
		return s.poller.Watch(p.socket, int(p.socket), unix.EPOLLOUT)
	}
	return s.poller.Watch(p.socket, int(p.socket), unix.EPOLLIN)
}

func (s *Server) receive(p *peer) error {
	n, err := p.socket.Read(s.buffer)
	if err != nil {
		return err
	}
	if !p.known && n > 0 {
		const keyAtByte, fetchKey = 5, 1
		if p.known, p.consumer = true, s.spec.Deliveries != nil && n > keyAtByte && s.buffer[keyAtByte] == fetchKey; p.consumer {
			s.consumers = append(s.consumers, p)
		}
	}
	if p.store != nil && !p.consumer {
		if err := p.keep(s.buffer[:n]); err != nil {
			return fmt.Errorf("write %s: %w", p.store.Name(), err)
		}
	}
	frames := p.frames.count(s.buffer[:n])
	if p.owed += frames; p.consumer {
		return nil
	}
	for _, consumer := range s.consumers {
		consumer.undelivered += frames
		if err := s.flush(consumer); err != nil && !hungUp(err) {
			return err
		}
	}
	return nil
}

// keep appends to the peer's file, in space reserved ahead because the filesystem fills that more cheaply.
func (p *peer) keep(data []byte) error {
	const reserveBytes = 16 << 20
	if p.spareBytes < int64(len(data)) {
		// The write reports a full disk, and works on a filesystem that cannot reserve.
		_ = unix.Fallocate(int(p.store.Fd()), unix.FALLOC_FL_KEEP_SIZE, p.storedBytes, reserveBytes)
		p.spareBytes = reserveBytes
	}
	p.storedBytes += int64(len(data))
	p.spareBytes -= int64(len(data))
	return rawio.WriteFile(p.store.Fd(), data)
}

// answer sends until nothing is owed or the socket is full.
func (s *Server) answer(p *peer) (blocked bool, err error) {
	for {
		var n int
		switch {
		case len(p.head) > 0:
			n, err = p.socket.Write(p.head, p.rangeBytes > 0)
			p.head = p.head[n:]
		case p.rangeBytes > 0:
			n, err = p.socket.SendFile(s.source.Fd(), p.rangePositionBytes, p.rangeBytes)
			p.rangePositionBytes += int64(n)
			p.rangeBytes -= n
		case len(p.tail) > 0:
			n, err = p.socket.Write(p.tail, false)
			p.tail = p.tail[n:]
		case p.owed > 0 && p.undelivered > 0:
			count := min(p.undelivered, len(s.spec.Deliveries))
			p.head, p.owed, p.undelivered = s.spec.Deliveries[count-1], p.owed-1, p.undelivered-count
			continue
		case p.owed > 0 && !p.consumer:
			s.beginAnswers(p)
			continue
		default:
			return false, nil
		}
		if n == 0 {
			return true, err
		}
	}
}

func (s *Server) beginAnswers(p *peer) {
	count := min(p.owed, answersPerWrite)
	if s.source != nil {
		count = 1
		p.rangePositionBytes, p.rangeBytes, p.tail = s.nextRangeBytes, s.spec.RangeBytes, s.spec.Tail
		s.nextRangeBytes = (s.nextRangeBytes + int64(s.spec.RangeBytes)) % s.sourceBytes
	}
	p.head = s.answers[:count*len(s.spec.Answer)]
	p.owed -= count
}

// frameCounter follows a stream of frames, each a big-endian 32-bit length and that many bytes, without keeping any.
type frameCounter struct {
	lengthBytesSeen int
	remainingBytes  int // of the frame's body, once all four bytes of its length are seen
}

// count returns how many frames end within the next bytes of the stream.
func (f *frameCounter) count(data []byte) (frames int) {
	for len(data) > 0 {
		if f.lengthBytesSeen < 4 {
			f.remainingBytes = f.remainingBytes<<8 | int(data[0])
			f.lengthBytesSeen++
			data = data[1:]
		} else {
			skipped := min(f.remainingBytes, len(data))
			f.remainingBytes -= skipped
			data = data[skipped:]
		}
		if f.lengthBytesSeen == 4 && f.remainingBytes == 0 {
			f.lengthBytesSeen = 0
			frames++
		}
	}
	return frames
}
