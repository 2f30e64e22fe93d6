package uring

// The numbers and layouts of linux/io_uring.h, which x/sys/unix does not have.
const (
	setupCompletionCount = 1 << 3
	setupSubmitAll       = 1 << 7
	setupSingleIssuer    = 1 << 12
	setupDeferTaskRun    = 1 << 13

	featureNoIOWait = 1 << 17

	enterGetEvents = 1 << 0
	enterExtended  = 1 << 3
	enterNoIOWait  = 1 << 7

	registerBufferRing = 22

	submissionsOffset = 0x10000000
	ringOverflowed    = 1 << 1

	opPoll    = 6
	opSendmsg = 9
	opAccept  = 13
	opCancel  = 14
	opSend    = 26
	opReceive = 27

	submitSelectBuffer = 1 << 5
	submitSkipSuccess  = 1 << 6

	acceptMultishot  = 1 << 0
	pollMultishot    = 1 << 0
	receiveMultishot = 1 << 1

	completionHasBuffer   = 1 << 0
	completionHasMore     = 1 << 1
	completionBufferShift = 16
)

// params is struct io_uring_params. The last two fields hold offsets into the rings' mapping.
type params struct {
	submissionCount, completionCount, flags uint32
	_                                       [2]uint32
	features                                uint32
	_                                       [4]uint32

	submissions struct {
		head, tail, _, _, flags, _, array uint32
		_                                 [3]uint32
	}
	completions struct {
		head, tail, _, _, _, entries uint32
		_                            [4]uint32
	}
}

// submission is struct io_uring_sqe.
type submission struct {
	opcode, flags uint8
	mode          uint16 // ioprio
	fd            int32
	_             uint64 // file offset
	address       uint64
	length        uint32
	opFlags       uint32
	tag           uint64
	_             [3]uint64 // begins with the buffer group, which is always 0
}

// Completion is struct io_uring_cqe: the outcome of an operation, or one of a multishot operation's outcomes.
type Completion struct {
	Tag uint64
	// Result is what the system call would have returned, or its errno negated.
	Result int32
	flags  uint32
}

// waitLimit is struct io_uring_getevents_arg.
type waitLimit struct {
	_       [2]uint64
	timeout uint64 // the address of a timespec
}

// bufferRegistration is struct io_uring_buf_reg.
type bufferRegistration struct {
	address uint64
	count   uint32
	_       [7]uint32
}

// bufferEntry is struct io_uring_buf.
type bufferEntry struct {
	address uint64
	length  uint32
	// idAndTail has the buffer's id in its low half. In the first entry, the high half is the ring's tail.
	idAndTail uint32
}
