// Package uring is as much of io_uring as a reactor needs. It takes Linux 6.1.
//
// A ring belongs to the thread that opened it, so its goroutine must be locked
// to that thread. The kernel defers its work until that thread asks for
// completions: no other call is interrupted, and no buffer changes between calls.
package uring

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Ring is a queue of operations and a queue of their completions.
type Ring struct {
	fd        int
	mappings  [][]byte
	waitFlags uintptr

	submissions                    []submission
	submissionHead, submissionTail *atomic.Uint32
	queuedTail                     uint32 // ahead of submissionTail until the next call
	state                          *atomic.Uint32

	completions                    []Completion
	completionHead, completionTail *atomic.Uint32

	limit   waitLimit
	timeout unix.Timespec
	failure error
}

// Open returns a ring that has been seen to work. The counts are powers of two.
// Neither is a limit: a full queue is submitted, and the kernel keeps completions that overflow.
func Open(submissionCount, completionCount int) (*Ring, error) {
	p := params{completionCount: uint32(completionCount), flags: setupCompletionCount | setupSubmitAll | setupSingleIssuer | setupDeferTaskRun}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(submissionCount), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return nil, explain("io_uring_setup", errno)
	}
	r := &Ring{fd: int(fd), waitFlags: enterGetEvents}
	if p.features&featureNoIOWait != 0 {
		r.waitFlags |= enterNoIOWait // or an idle reactor counts as waiting for a disk
	}
	r.limit.timeout = addressOf(&r.timeout)
	if r.failure = r.mapQueues(&p); r.failure == nil {
		r.Run()
	}
	if r.failure != nil {
		return nil, errors.Join(r.failure, r.Close())
	}
	return r, nil
}

// Check returns why this process cannot use io_uring, if it cannot.
func Check() error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	r, err := Open(1, 1)
	if err != nil {
		return err
	}
	_, err = r.ProvideBuffers(1, 1)
	return errors.Join(err, r.Close())
}

// explain adds what an operator can do about a refusal.
func explain(call string, errno unix.Errno) error {
	err := os.NewSyscallError(call, errno)
	switch errno {
	case unix.EPERM, unix.EACCES:
		return fmt.Errorf("%w: a seccomp filter (the default in containers), a security module or the sysctl kernel.io_uring_disabled forbids it", err)
	case unix.ENOSYS:
		return fmt.Errorf("%w: the kernel lacks it, or a seccomp filter hides it", err)
	case unix.EINVAL:
		return fmt.Errorf("%w: it takes Linux 6.1 or later", err)
	case unix.ENOMEM:
		return fmt.Errorf("%w: rings count as locked memory (ulimit -l)", err)
	default:
		return err
	}
}

func (r *Ring) mapQueues(p *params) error {
	ringBytes := max(p.submissions.array+4*p.submissionCount, p.completions.entries+p.completionCount*uint32(unsafe.Sizeof(Completion{})))
	rings, err := r.mapMemory(r.fd, 0, int(ringBytes), unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	entries, err := r.mapMemory(r.fd, submissionsOffset, int(p.submissionCount)*int(unsafe.Sizeof(submission{})), unix.MAP_SHARED|unix.MAP_POPULATE)
	if err != nil {
		return err
	}
	word := func(offset uint32) *atomic.Uint32 { return &view[atomic.Uint32](rings[offset:], 1)[0] }
	r.submissionHead, r.submissionTail, r.state = word(p.submissions.head), word(p.submissions.tail), word(p.submissions.flags)
	r.completionHead, r.completionTail = word(p.completions.head), word(p.completions.tail)
	r.submissions = view[submission](entries, int(p.submissionCount))
	r.completions = view[Completion](rings[p.completions.entries:], int(p.completionCount))
	order := view[uint32](rings[p.submissions.array:], int(p.submissionCount))
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

// mapMemory returns a mapping that lasts until Close.
func (r *Ring) mapMemory(fd int, offset int64, sizeBytes, flags int) ([]byte, error) {
	memory, err := unix.Mmap(fd, offset, sizeBytes, unix.PROT_READ|unix.PROT_WRITE, flags)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	r.mappings = append(r.mappings, memory)
	return memory, nil
}

func view[T any](memory []byte, count int) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&memory[0])), count)
}

// addressOf is for memory that does not move: a mapping or the heap.
func addressOf[T any](value *T) uint64 { return uint64(uintptr(unsafe.Pointer(value))) }

// Close frees the ring and its buffers. The kernel ends what is still under way
// in its own time and holds those files until then, so end every operation first.
func (r *Ring) Close() error {
	err := os.NewSyscallError("close", unix.Close(r.fd))
	for _, memory := range r.mappings {
		err = errors.Join(err, os.NewSyscallError("munmap", unix.Munmap(memory)))
	}
	return err
}

// Err returns the failure, if any, since which the ring has done nothing.
func (r *Ring) Err() error { return r.failure }

// Run submits what is queued and lets the kernel complete what it can, without waiting.
func (r *Ring) Run() { r.enter(0, enterGetEvents, nil) }

// Linger is Run that waits for a completion, a signal or the timeout. Go's
// scheduler is not told, so the goroutine keeps its slot.
func (r *Ring) Linger(timeout time.Duration) {
	r.timeout = unix.NsecToTimespec(int64(timeout))
	r.enter(1, r.waitFlags|enterExtended, &r.limit)
}

// Sleep is Run that waits for a completion or a signal.
func (r *Ring) Sleep() {
	_, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), r.publish(), 1, r.waitFlags, 0, 0)
	r.check(errno)
}

func (r *Ring) enter(wanted, flags uintptr, limit *waitLimit) {
	_, _, errno := unix.RawSyscall6(unix.SYS_IO_URING_ENTER, uintptr(r.fd), r.publish(), wanted, flags, uintptr(unsafe.Pointer(limit)), unsafe.Sizeof(*limit))
	r.check(errno)
}

// publish shows the kernel what is queued, and returns how much it has yet to take.
func (r *Ring) publish() uintptr {
	r.submissionTail.Store(r.queuedTail)
	return uintptr(r.queuedTail - r.submissionHead.Load())
}

// check passes over the errors after which the next call submits what is left.
func (r *Ring) check(errno unix.Errno) {
	switch errno {
	case 0, unix.EINTR, unix.ETIME, unix.EAGAIN, unix.EBUSY:
	default:
		r.failure = explain("io_uring_enter", errno)
	}
}

func (r *Ring) queue(s submission) {
	for int(r.queuedTail-r.submissionHead.Load()) == len(r.submissions) {
		if r.failure != nil {
			return
		}
		r.enter(0, 0, nil)
	}
	r.submissions[int(r.queuedTail)&(len(r.submissions)-1)] = s
	r.queuedTail++
}

// Next takes the oldest completion, if there is one.
func (r *Ring) Next() (Completion, bool) {
	head := r.completionHead.Load()
	for head == r.completionTail.Load() {
		if r.state.Load()&ringOverflowed == 0 || r.failure != nil {
			return Completion{}, false
		}
		r.Run()
	}
	completion := r.completions[int(head)&(len(r.completions)-1)]
	r.completionHead.Store(head + 1)
	return completion, true
}

// Last reports whether the operation has ended. A multishot one ends on an
// error, and also when it finds the queue of completions full.
func (c Completion) Last() bool { return c.flags&completionHasMore == 0 }

// Errno returns why the operation failed, or 0.
func (c Completion) Errno() unix.Errno { return unix.Errno(max(-c.Result, 0)) }
