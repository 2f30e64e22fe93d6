package drive

import (
	"cmp"
	"context"
	"encoding/binary"
	"os"
	"sync/atomic"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// primingRecords get both ends connected, and the partition's file mapped, before the clock starts.
const primingRecords = 100

// Delivery is how long records took to come out of the consumer, in nanoseconds.
type Delivery struct {
	Result
	// FromDue counts from when a record should have been sent, and FromSend from when it was.
	FromDue, FromSend *hdrhistogram.Histogram
}

// Deliver sends one record every interval to a single partition, whatever has become of the earlier ones, while a consumer reads them.
func Deliver(ctx context.Context, library Library, topic string, interval, duration time.Duration) (Delivery, error) {
	shape, count := Shape{Topic: topic, Partitions: 1}, int64(max(duration/interval, 1))
	s, err := newSource(library, shape)
	if err != nil {
		return Delivery{}, err
	}
	defer s.close()
	c, err := library.consumer(shape)
	if err != nil {
		return Delivery{}, err
	}
	defer c.close()
	check := newChecker(shape)
	for check.count < primingRecords {
		if err := cmp.Or(s.sendNext(ctx), s.flush(ctx)); err != nil {
			return Delivery{}, err
		}
		if err := cmp.Or(c.poll(ctx, check.see), check.err); err != nil {
			return Delivery{}, err
		}
	}

	d := Delivery{Result: Result{Records: count, Written: primingRecords + count}, FromDue: newHistogram(), FromSend: newHistogram()}
	sentAt := make([]atomic.Int64, count)
	var clockBytes int64
	d.Cost, err = meter(func() error {
		clock, err := startMetronome(interval)
		if err != nil {
			return err
		}
		defer clock.Close()
		defer func() { clockBytes = clock.readBytes }()
		both, ctx := errgroup.WithContext(ctx)
		both.Go(func() (err error) {
			for i := int64(0); i < count && err == nil; i++ {
				if err = clock.await(i); err == nil {
					sentAt[i].Store(int64(clock.now()))
					err = s.sendNext(ctx)
				}
			}
			return cmp.Or(err, s.flush(ctx))
		})
		both.Go(func() (err error) {
			arrive := func(partition int32, offset int64, value []byte) {
				now := clock.now()
				if check.see(partition, offset, value); check.err == nil {
					i := offset - primingRecords
					check.err = cmp.Or(d.FromDue.RecordValue(int64(now-clock.due(i))), d.FromSend.RecordValue(int64(now)-sentAt[i].Load()))
				}
			}
			for check.count < d.Written && err == nil {
				err = cmp.Or(c.poll(ctx, arrive), check.err)
			}
			return err
		})
		return both.Wait()
	})
	d.ReceivedBytes -= clockBytes
	return d, err
}

func newHistogram() *hdrhistogram.Histogram { return hdrhistogram.New(1, int64(time.Minute), 3) }

// metronome beats through the runtime's poller. An idle program's own timers are only good to a millisecond.
type metronome struct {
	*os.File
	start     time.Time
	interval  time.Duration
	beats     int64
	expired   [8]byte
	readBytes int64
}

func startMetronome(interval time.Duration) (*metronome, error) {
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("timerfd_create", err)
	}
	m := &metronome{File: os.NewFile(uintptr(fd), "timer"), interval: interval}
	period := unix.NsecToTimespec(int64(interval))
	m.start = time.Now()
	if err := unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Interval: period, Value: period}, nil); err != nil {
		return nil, cmp.Or(os.NewSyscallError("timerfd_settime", err), m.Close())
	}
	return m, nil
}

func (m *metronome) now() time.Duration { return time.Since(m.start) }

func (m *metronome) due(beat int64) time.Duration { return time.Duration(beat+1) * m.interval }

// await returns at once for a beat that has passed.
func (m *metronome) await(beat int64) error {
	for m.beats <= beat {
		n, err := m.Read(m.expired[:])
		if err != nil {
			return err
		}
		m.beats += int64(binary.NativeEndian.Uint64(m.expired[:]))
		m.readBytes += int64(n)
	}
	return nil
}
