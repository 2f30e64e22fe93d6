package uring

import "golang.org/x/sys/unix"

// These methods queue an operation whose completions carry tag. The kernel looks
// a descriptor up only on submission, so it must stay open until then.

// Accept completes with each new connection's descriptor, which does not block.
func (r *Ring) Accept(listener int, tag uint64) {
	r.queue(submission{opcode: opAccept, mode: acceptMultishot, fd: int32(listener), opFlags: unix.SOCK_NONBLOCK | unix.SOCK_CLOEXEC, tag: tag})
}

// Receive completes with each piece of input, in one of the ring's Buffers. It
// ends with 0 at the end of the input, and with ENOBUFS if there is no buffer.
func (r *Ring) Receive(socket int, tag uint64) {
	r.queue(submission{opcode: opReceive, flags: submitSelectBuffer, mode: receiveMultishot, fd: int32(socket), tag: tag})
}

// Poll completes once, when the descriptor is ready for one of the events.
func (r *Ring) Poll(fd int, events uint32, tag uint64) {
	r.queue(submission{opcode: opPoll, fd: int32(fd), opFlags: events, tag: tag})
}

// PollEdges completes each time that the descriptor is signalled as readable.
func (r *Ring) PollEdges(fd int, tag uint64) {
	r.queue(submission{opcode: opPoll, fd: int32(fd), length: pollMultishot, opFlags: unix.POLLIN, tag: tag})
}

// Send completes as it is submitted, with what the socket took or with EAGAIN.
// Until then the message and all that it points to must stay unchanged, on the heap.
func (r *Ring) Send(socket int, message *unix.Msghdr, tag uint64) {
	s := submission{opcode: opSendmsg, fd: int32(socket), address: addressOf(message), length: 1, opFlags: unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL, tag: tag}
	if message.Iovlen == 1 {
		s.opcode, s.address, s.length = opSend, addressOf(message.Iov.Base), uint32(message.Iov.Len)
	}
	r.queue(s)
}

// Cancel ends the operation that has the target as its tag. It has a completion
// of its own only if it fails, as when that operation is about to end anyway.
func (r *Ring) Cancel(target, tag uint64) {
	r.queue(submission{opcode: opCancel, flags: submitSkipSuccess, address: target, tag: tag})
}
