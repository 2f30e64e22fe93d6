package netloop

import (
	"bytes"
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
)

// stallMidFrame opens connections that each claim a frame and send only its start.
func (f *fixture) stallMidFrame(count, claimBytes, sentBytes int) {
	start := make([]byte, sentBytes)
	binary.BigEndian.PutUint32(start, uint32(claimBytes))
	for range count {
		f.send(f.dial(), start)
	}
}

func TestSmallUnfinishedFramesTakeNoBudget(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		f.stallMidFrame(50, 100<<20, 1000)
		f.roundTrip(f.dial(), frame(echo, nil))
		f.roundTrip(f.dial(), frame(echo, nil)) // one on each reactor
		if used := f.usedBytes(); used != 0 {
			t.Errorf("claims alone took %d bytes", used)
		}
	})
}

func TestStalledFramesMakeWayForOnesThatMove(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		first := &f.engine.budget.bands[0]
		f.stallMidFrame(40, 1<<20, 60<<10)
		f.eventually("the band is full", func() bool { return !first.fits(2 << 20) })
		f.roundTrip(f.dial(), frame(echo, make([]byte, 1<<20)))
		if !f.logged("a frame stalled after") {
			t.Error("no stalled frame was closed with its reason")
		}
		if used := int(first.usedBytes.Load()); used > first.limitBytes+2*scratchBytes {
			t.Errorf("%d bytes are leased from a band of %d", used, first.limitBytes)
		}
	})
}

func TestHugeStalledFramesDoNotHoldUpOrdinaryOnes(t *testing.T) {
	f := start(t, Options{})
	f.stallMidFrame(40, 100<<20, 60<<10)
	f.eventually("the largest band is full", func() bool { return !f.engine.budget.bands[2].fits(100 << 20) })
	f.roundTrip(f.dial(), frame(echo, make([]byte, 1<<20)))
	if f.engine.budget.bands[0].contended() {
		t.Error("ordinary frames have to queue")
	}
}

func TestAStalledFrameIsLeftAloneWhileMemoryIsPlentiful(t *testing.T) {
	f := start(t, Options{})
	request, conn := frame(echo, make([]byte, 1<<20)), f.dial()
	f.send(conn, request[:100<<10])
	f.eventually("the watchdog has seen it stall", func() (stalled bool) {
		f.engine.eachConn(func(c *Conn) { stalled = stalled || c.watch.stalledPeriods > 0 })
		return stalled
	})
	f.send(conn, request[100<<10:])
	f.expect(conn, request)
}

func TestMoreLargeFramesThanTheBudgetHoldsAllFinish(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		request := frame(echo, bytes.Repeat([]byte{7}, 1<<20))
		var clients sync.WaitGroup
		for range 48 { // each needs 2 MiB of a 32 MiB band
			conn := f.dial()
			clients.Go(func() {
				for range 2 {
					if err := exchange(conn, request); err != nil {
						t.Error(err)
						return
					}
				}
			})
		}
		clients.Wait()
	})
}

func exchange(conn net.Conn, request []byte) error {
	if _, err := conn.Write(request); err != nil {
		return err
	}
	_, err := io.CopyN(io.Discard, conn, int64(len(request)))
	return err
}

func TestAStalledReaderStopsBeingServedUntilItReads(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		const requests, answerKiB = 100, 250
		conn := f.dial()
		f.send(conn, bytes.Repeat(frame(amplify, make([]byte, answerKiB)), requests))
		f.eventually("it is blocked", func() bool { return f.engine.budget.backlogBytes.Load() > 0 })
		if held := f.engine.budget.backlogBytes.Load(); held > 2*answerKiB<<10 {
			t.Errorf("the broker built %d bytes of answers for a reader that takes none", held)
		}
		_, err := io.CopyN(io.Discard, conn, requests*answerKiB<<10)
		f.check(err)
	})
}

func TestStalledReadersAreClosedWhenTheyHoldTooMuch(t *testing.T) {
	bothWays(t, func(t *testing.T, start starter) {
		f := start(t, Options{})
		for range 6 {
			f.send(f.dial(), frame(amplify, make([]byte, 16<<10)))
		}
		f.eventually("the backlog is within its budget", func() bool {
			return f.logged("closed a connection") && f.engine.budget.backlogBytes.Load() <= maxBacklogBytes
		})
		f.roundTrip(f.dial(), frame(echo, nil))
	})
}
