package nativeapi

import (
	"time"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxIdleBufferBytes bounds what a reactor keeps after one very wide answer.
const maxIdleBufferBytes = 1 << 20

// send queues a frame, behind the acknowledgements gathered so far.
func (c *connection) send(frame []byte) {
	c.flushAcks()
	c.conn.Output().AddBytes(frame)
	c.queued.sizeBytes += len(frame)
}

// sendScratch is send for a frame that was appended to the workspace's buffer.
func (c *connection) sendScratch(frame []byte) {
	c.send(frame)
	if cap(frame) <= maxIdleBufferBytes {
		c.work.buffer = frame[:0]
	}
}

func (c *connection) flushAcks() { c.conn.Output().AddBytes(c.work.acks.Take()) }

// fail answers a request with an error. about is the handle that it names, or nil.
func (c *connection) fail(header native.Header, about *handle, err error) progress {
	var at place
	if about != nil {
		at = about.place
	}
	return c.failAt(header, at, err)
}

func (c *connection) failAt(header native.Header, at place, err error) progress {
	failure := failureOf(err)
	c.work.counters.CountError(int(header.Opcode), errcode.Code(failure.Code))
	if leader, epoch := c.server.broker.LeaderOf(at.topicID, at.index); leader != nil {
		failure.Leader, failure.LeaderEpoch = leader.ID, epoch
	}
	c.sendScratch(native.AppendFailure(c.work.buffer, header.Opcode, header.ID, failure))
	return handled
}

// announceDelay lets the client tell a quota from a broker that has died.
func (c *connection) announceDelay(delay time.Duration) {
	c.flushAcks()
	c.conn.Output().AddBytes(appendAnswer(nil, native.Header{Opcode: native.OpDelay}, &native.Delay{Millis: uint32(delay.Milliseconds())}, nil))
}

// goodbye tells the client and the log why the connection ends.
func (c *connection) goodbye(cause error) {
	if !c.welcomed {
		c.send([]byte(native.Magic))
	}
	c.sendScratch(native.AppendFailure(c.work.buffer, native.OpGoodbye, 0, failureOf(cause)))
	c.conn.Close(cause)
}

// appendAnswer appends the reply, or the error if there is one.
func appendAnswer(dst []byte, header native.Header, reply native.Message, err error) []byte {
	if err == nil {
		if dst, err = native.AppendFrame(dst, header.Opcode, header.ID, reply); err == nil {
			return dst
		}
	}
	return native.AppendFailure(dst, header.Opcode, header.ID, failureOf(err))
}

func failureOf(err error) native.Failure {
	outcome := outcomeOf(err)
	return native.Failure{Code: outcome.Code, Leader: -1, LeaderEpoch: -1, Message: outcome.Message}
}

func outcomeOf(err error) native.Outcome {
	if err == nil {
		return native.Outcome{}
	}
	message := *errcode.MessageOf(err)
	// A message may quote a name that is itself of the greatest length.
	return native.Outcome{Code: int16(errcode.Of(err)), Message: message[:min(len(message), native.MaxStringBytes)]}
}
