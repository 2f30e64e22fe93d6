package nativeapi

import (
	"context"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/probe"
)

// operation is a request type that the broker serves. It has one of onLoop and offLoop.
type operation struct {
	onLoop func(c *connection, header native.Header, payload []byte) progress
	// offLoop decodes a request and returns the work of answering it.
	offLoop func(payload []byte) (controlCall, error)
	// parks marks a request that may wait for other clients. It gives back its
	// share of the decoding budget first, so what it keeps must be bounded elsewhere.
	parks bool
	// wide marks a request whose answer can be far larger than itself.
	wide bool
}

// caller is who sent a control request.
type caller struct {
	*broker.Caller
	// ctx ends when the connection closes or the broker begins to shut down.
	ctx      context.Context
	clientID string
	// mutations has the quotas as of one request, and how long they hold the client back after it.
	mutations broker.Mutations
}

type controlCall func(*Server, *caller) (native.Message, error)

// message is a pointer to a payload type.
type message[T any] interface {
	*T
	native.Message
}

var operations = [256]operation{
	native.OpHello:        immediate((*connection).repeatedHello),
	native.OpAuthenticate: {onLoop: (*connection).authenticate},
	native.OpPing:         immediate((*connection).ping),

	native.OpOpen:        immediate((*connection).open),
	native.OpRelease:     immediate((*connection).release),
	native.OpProduce:     {onLoop: (*connection).produce},
	native.OpFetch:       {onLoop: (*connection).fetch},
	native.OpSubscribe:   {onLoop: (*connection).subscribe},
	native.OpCredit:      {onLoop: (*connection).credit},
	native.OpUnsubscribe: immediate((*connection).unsubscribe),
	native.OpEpochEnd:    immediate((*connection).epochEnd),

	native.OpMetadata:     control((*Server).metadata).widening(),
	native.OpCreateTopic:  control((*Server).createTopic),
	native.OpDeleteTopic:  control((*Server).deleteTopic),
	native.OpTopicConfigs: control((*Server).topicConfigs),
	native.OpListOffsets:  control((*Server).listOffsets),
	native.OpInitProducer: control((*Server).initProducer),

	native.OpFindCoordinator: control((*Server).findCoordinator),
	native.OpJoinGroup:       control((*Server).joinGroup).parking(),
	native.OpSyncGroup:       control((*Server).syncGroup).parking(),
	native.OpHeartbeat:       control((*Server).heartbeat),
	native.OpLeaveGroup:      control((*Server).leaveGroup),
	native.OpCommitOffsets:   control((*Server).commitOffsets),
	native.OpFetchOffsets:    control((*Server).fetchOffsets).widening(),
	native.OpListGroups:      control((*Server).listGroups).widening(),
	native.OpDescribeGroup:   control((*Server).describeGroup).widening(),
}

func (o *operation) served() bool { return o.onLoop != nil || o.offLoop != nil }

func (o operation) parking() operation {
	o.parks = true
	return o
}

func (o operation) widening() operation {
	o.wide = true
	return o
}

// immediate defines a request that is answered at once, on the reactor. With an
// error, its handler returns the handle that the error is about, if any.
func immediate[T any, Request message[T]](answer func(*connection, Request) (native.Message, *handle, error)) operation {
	return operation{onLoop: func(c *connection, header native.Header, payload []byte) progress {
		request := Request(new(T))
		if err := native.Decode(payload, request); err != nil {
			return c.fail(header, nil, malformed(header.Opcode, err))
		}
		c.request.From(probe.Handle, c.caller.clientID)
		reply, about, err := answer(c, request)
		c.request.Enter(probe.Encode)
		if err != nil {
			return c.fail(header, about, err)
		}
		c.sendScratch(appendAnswer(c.work.buffer, header, reply, nil))
		return handled
	}}
}

// control defines a control request by its handler.
func control[T any, Request message[T]](answer func(*Server, *caller, Request) (native.Message, error)) operation {
	return operation{offLoop: func(payload []byte) (controlCall, error) {
		request := Request(new(T))
		return func(s *Server, from *caller) (native.Message, error) { return answer(s, from, request) }, native.Decode(payload, request)
	}}
}

func malformed(op native.Opcode, cause error) error {
	return errcode.New(errcode.InvalidRequest, "malformed %v request: %v", op, cause)
}
