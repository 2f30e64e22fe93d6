package profile

import (
	"io"
	"math"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/probe"
	"github.com/penstock-broker/penstock/internal/profile/bpf"
	"github.com/penstock-broker/penstock/internal/profile/report"
	"github.com/penstock-broker/penstock/netloop"
)

func TestMarkersAndProgramsAgree(t *testing.T) {
	for name, pair := range map[string][2]int{
		"blank":      {probe.EventBlank, int(bpf.ProfileEventEVENT_BLANK)},
		"receive":    {probe.EventReceive, int(bpf.ProfileEventEVENT_RECEIVE)},
		"begin":      {probe.EventBegin, int(bpf.ProfileEventEVENT_BEGIN)},
		"stage":      {probe.EventStage, int(bpf.ProfileEventEVENT_STAGE)},
		"end":        {probe.EventEnd, int(bpf.ProfileEventEVENT_END)},
		"drop":       {probe.EventDrop, int(bpf.ProfileEventEVENT_DROP)},
		"client":     {probe.TextClient, int(bpf.ProfileTextTEXT_CLIENT)},
		"topic":      {probe.TextTopic, int(bpf.ProfileTextTEXT_TOPIC)},
		"queue":      {int(probe.Queue), int(bpf.ProfileStageSTAGE_QUEUE)},
		"read":       {int(probe.Read), int(bpf.ProfileStageSTAGE_READ)},
		"decode":     {int(probe.Decode), int(bpf.ProfileStageSTAGE_DECODE)},
		"handle":     {int(probe.Handle), int(bpf.ProfileStageSTAGE_HANDLE)},
		"first wait": {int(probe.ColdRead), int(bpf.ProfileStageSTAGE_FIRST_WAIT)},
		"long poll":  {int(probe.LongPoll), int(bpf.ProfileStageSTAGE_LONG_POLL)},
		"stages":     {int(probe.StageCount), int(bpf.ProfileStageSTAGES)},
		"operations": {int(probe.OperationCount), int(bpf.ProfileLimitsOPERATIONS)},
		"reactors":   {probe.MaxReactors, int(bpf.ProfileLimitsREACTORS)},
	} {
		if pair[0] != pair[1] {
			t.Errorf("%s is %d in Go and %d in C", name, pair[0], pair[1])
		}
	}
}

func TestBucketsTellAFifthApart(t *testing.T) {
	for i := 1 << stepBits; i < int(bpf.ProfileHistogramShapeBUCKETS); i++ {
		if from, to := bucketStart(i), bucketStart(i+1); to <= from || float64(to) > float64(from)*1.125 {
			t.Fatalf("bucket %d runs from %d to %d", i, from, to)
		}
	}
}

func spin(d time.Duration) {
	for began := time.Now(); time.Since(began) < d; {
		continue
	}
}

func TestStagesAreTimedWithoutTheProbes(t *testing.T) {
	const requests, emptyVisits = 300, 20
	s := startSession(t, Options{PID: os.Getpid(), SampleEvery: 1})
	client := startToy(t, func(span probe.Span) {
		span.Enter(probe.Validate)
		spin(50 * time.Microsecond)
		span.Enter(probe.Append)
		spin(60 * time.Microsecond)
		for range emptyVisits {
			span.Enter(probe.Handle)
		}
	})
	echo(t, client, requests, 1)
	r, op := awaitCount(t, s, report.Kafka, "Produce", requests)
	_ = report.WriteText(t.Output(), r)

	shorter, longer := stageIn(op, report.Validate).P50, stageIn(op, report.Append).P50
	if math.Abs(shorter.Seconds()/50e-6-1) > 0.1 || math.Abs(longer.Seconds()/60e-6-1) > 0.1 {
		t.Errorf("stages of 50 and 60 µs were measured as %v and %v", shorter, longer)
	}
	if cost, left := r.Method.ProbeCost, stageIn(op, report.Handle).P50; cost <= 0 || left > emptyVisits*cost/2 {
		t.Errorf("a stage of nothing but %d probes of %v each took %v", emptyVisits, cost, left)
	}
	var inHeatMap uint64
	for _, interval := range op.Timeline {
		for _, bucket := range interval.Buckets {
			inHeatMap += bucket.Count
		}
	}
	if inHeatMap != requests {
		t.Errorf("the heat map has %d requests of %d", inHeatMap, requests)
	}
}

func TestSamplesStandForAllRequests(t *testing.T) {
	for name, every := range map[string]int{"fixed": 16, "adaptive": 0} {
		t.Run(name, func(t *testing.T) {
			const rounds, frames = 3000, 20
			s := startSession(t, Options{PID: os.Getpid(), SampleEvery: every})
			marked := make(chan probe.Span, rounds*frames)
			echo(t, startToy(t, func(span probe.Span) {
				if span.Sampled() {
					marked <- span
				}
			}), rounds, frames)
			r, op := awaitCount(t, s, report.Kafka, "Produce", len(marked))
			t.Logf("%d timed stand for %d of %d", op.Total.Count, op.Requests, rounds*frames)
			if int(op.Total.Count) != len(marked) {
				t.Errorf("%d requests were marked and %d timed", len(marked), op.Total.Count)
			}
			// The programs run only for marked requests, so they know of the others by the weights alone.
			if every > 0 && (math.Abs(float64(op.Requests)/(rounds*frames)-1) > 0.15 || r.Method.SampleEvery != uint64(every)) {
				t.Errorf("one in %d gives an estimate of %d requests, of %d", r.Method.SampleEvery, op.Requests, rounds*frames)
			}
			if allowed := 2000 * (r.Duration.Seconds() + 1); every == 0 && float64(len(marked)) > allowed {
				t.Errorf("%d requests were marked in %v", len(marked), r.Duration)
			}
		})
	}
}

func TestKernelsPartIsNamed(t *testing.T) {
	zeros, err := os.Open("/dev/zero")
	if err != nil {
		t.Fatal(err)
	}
	defer zeros.Close()
	buffer := slices.Repeat([]byte{1}, 8<<20)

	for cause, work := range map[report.Cause]func(){
		report.Blocked: func() { _ = unix.Nanosleep(&unix.Timespec{Nsec: 5e6}, nil) },
		report.Syscalls: func() {
			for range 4 {
				// Not unix.Read, whose every byte the race detector would note.
				_, _, _ = unix.Syscall(unix.SYS_READ, zeros.Fd(), uintptr(unsafe.Pointer(&buffer[0])), uintptr(len(buffer)))
			}
		},
		report.PageFaults: func() {
			// Shared memory makes a fault long beside the exception, which is not counted.
			fresh, _ := unix.Mmap(-1, 0, 4<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_ANONYMOUS)
			t.Cleanup(func() { _ = unix.Munmap(fresh) })
			for i := 0; i < len(fresh); i += 4096 {
				fresh[i] = 1
			}
		},
	} {
		t.Run(string(cause), func(t *testing.T) {
			s := startSession(t, Options{PID: os.Getpid(), SampleEvery: 1, Slow: 100 * time.Microsecond})
			client := startToy(t, func(span probe.Span) {
				span.Carry(probe.Append, "topic", 0)
				work()
			})
			blamed := func(slow report.SlowRequest) bool {
				return slow.Stage == report.Append && slow.Cause == cause && slow.ClientID == "toy" && slow.Topic == "topic"
			}
			// On a crowded machine some are rightly blamed on the crowd.
			r := await(t, s, "a request to be blamed on "+string(cause), func(r *report.Report) bool {
				echo(t, client, 1, 1)
				return slices.ContainsFunc(r.Slow.Requests, blamed)
			})
			for _, slow := range r.Slow.Requests {
				if slow.Stage == report.Append && slow.Cause != cause && slow.Cause != report.Runnable && slow.Cause != "" {
					t.Errorf("blamed on %s: %+v", slow.Cause, slow)
				}
			}
			reactor := r.Reactors[0]
			part := map[report.Cause]*report.Spent{report.Blocked: reactor.Blocked, report.Syscalls: reactor.Syscalls, report.PageFaults: reactor.PageFaults}[cause]
			if part.Count == 0 || part.Sum < 50*time.Microsecond || part.Sum > reactor.Busy {
				t.Errorf("the reactor was busy for %v, with %+v of %s", reactor.Busy, part, cause)
			}
		})
	}
}

func TestReactorIsFollowedFromThreadToThread(t *testing.T) {
	const nap = 2 * time.Millisecond
	s := startSession(t, Options{PID: os.Getpid(), SampleEvery: 1})
	threads := make(chan int, 1000)
	client := startToyOn(t, netloop.IOEpoll, func(probe.Span) { // a ring's reactor keeps its thread
		// A goroutine that ends while locked takes its thread with it.
		gone := make(chan struct{})
		go func() {
			runtime.LockOSThread()
			close(gone)
		}()
		<-gone
		threads <- unix.Gettid()
		for left := unix.NsecToTimespec(int64(nap)); unix.Nanosleep(&left, &left) != nil; {
			continue
		}
	})
	seen, requests := map[int]bool{}, 0
	for ; len(seen) < 4; requests++ {
		echo(t, client, 1, 1)
		seen[<-threads] = true
	}
	r, _ := awaitCount(t, s, report.Kafka, "Produce", requests)
	if len(r.Reactors) != 1 {
		t.Fatalf("one reactor on %d threads is shown as %d", len(seen), len(r.Reactors))
	}
	if got := r.Reactors[0]; got.Blocked.Sum+got.Runnable.Sum < time.Duration(requests)*nap*9/10 {
		t.Errorf("%d naps of %v came to %v blocked and %v runnable", requests, nap, got.Blocked.Sum, got.Runnable.Sum)
	}
}

func TestSlowPeerIsBlamedOnReadAndWrite(t *testing.T) {
	const pause = 100 * time.Millisecond
	s := startSession(t, Options{PID: os.Getpid(), SampleEvery: 1})
	client := startToy(t, func(probe.Span) {})
	frame := toyFrame(24 << 20) // more than the sockets hold
	for _, step := range []func() (int, error){
		func() (int, error) { return client.Write(frame[:len(frame)-1]) },
		func() (int, error) { return client.Write(frame[:1]) },
		func() (int, error) { return client.Read(frame[:1]) },
		func() (int, error) { return io.ReadFull(client, frame[1:]) },
	} {
		if _, err := step(); err != nil {
			t.Fatal(err)
		}
		time.Sleep(pause) // the slowness under test
	}
	_, op := awaitCount(t, s, report.Kafka, "Produce", 1)
	if read, write := stageIn(op, report.Read), stageIn(op, report.Write); read.Max < pause*9/10 || write.Max < pause*9/10 {
		t.Errorf("pauses of %v came to %v in read and %v in write", pause, read.Max, write.Max)
	}
}

func TestFrequentSystemCallsAreTimedInWindows(t *testing.T) {
	const callsEach, interval = 200, 10 * time.Microsecond
	s := startSession(t, Options{PID: os.Getpid()})
	// The clock sets the pace, or the load would run faster between windows, when no call is slowed by timing.
	client := startToy(t, func(probe.Span) {
		for range callsEach {
			began := time.Now()
			unix.Getppid()
			spin(interval - time.Since(began))
		}
	})
	calls := 0
	// One window on a crowded machine is a poor sample. Unscaled, the count would stay below 30% of the truth.
	r := await(t, s, "an estimate from less than 30% of the time to settle on the truth", func(r *report.Report) bool {
		if share := r.Method.SyscallShare; share > 0 && share < 0.3 && math.Abs(float64(r.Reactors[0].Syscalls.Count)/float64(calls)-1) < 0.25 {
			return true
		}
		echo(t, client, 10, 1)
		calls += 10 * callsEach
		return false
	})
	t.Logf("%d calls, timed for a share of %.2f, are estimated as %d", calls, r.Method.SyscallShare, r.Reactors[0].Syscalls.Count)
}
