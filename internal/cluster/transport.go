package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/peer"
)

const (
	appendMethod     = "raft.append"
	heartbeatMethod  = "raft.heartbeat"
	voteMethod       = "raft.vote"
	preVoteMethod    = "raft.pre_vote"
	timeoutNowMethod = "raft.timeout_now"

	raftCallTimeout = 10 * time.Second
)

var errUndelivered = errors.New("a raft message was not delivered")

// addressed is a raft message and the one server that may take it.
type addressed[Message any] struct {
	To      raft.ServerID `json:"to"`
	Message *Message      `json:"message"`
}

// transport carries raft's messages as calls on the cluster port. That of a lone broker carries none.
type transport struct {
	id      raft.ServerID
	address raft.ServerAddress
	roster  *roster
	store   *store

	inbox       chan raft.RPC
	onHeartbeat func(raft.RPC)
	raft        atomic.Pointer[raft.Raft] // nil while it starts
	followers   followers

	life context.Context
	end  context.CancelFunc
	// announcers only grows under followers.mu, while life lasts.
	announcers sync.WaitGroup
}

func newTransport(id raft.ServerID, address raft.ServerAddress, roster *roster, s *store) *transport {
	t := &transport{id: id, address: address, roster: roster, store: s, inbox: make(chan raft.RPC)}
	t.life, t.end = context.WithCancel(context.Background())
	return t
}

// serve starts to take messages for r.
func (t *transport) serve(r *raft.Raft) {
	t.raft.Store(r)
	if t.roster.peers == nil {
		return
	}
	receive[raft.AppendEntriesRequest](t, appendMethod)
	receive[raft.AppendEntriesRequest](t, heartbeatMethod)
	receive[raft.RequestVoteRequest](t, voteMethod)
	receive[raft.RequestPreVoteRequest](t, preVoteMethod)
	receive[raft.TimeoutNowRequest](t, timeoutNowMethod)
	t.roster.peers.HandleStream(snapshotChannel, t.receiveSnapshot)
}

func (t *transport) close() {
	t.followers.mu.Lock()
	t.end()
	t.followers.mu.Unlock()
	t.announcers.Wait()
}

func receive[Message any](t *transport, method string) {
	peer.Handle(t.roster.peers, method, func(ctx context.Context, _ int32, request *addressed[Message]) (*any, error) {
		if err := t.checkAddressee(request.To); err != nil {
			return nil, err
		}
		if request.Message == nil {
			return nil, errcode.New(errcode.InvalidRequest, "the call holds no raft message")
		}
		response, err := t.deliver(ctx, raft.RPC{Command: request.Message})
		return &response, err
	})
}

// checkAddressee keeps a new directory from voting, or counting towards a majority, in the place of an old one.
func (t *transport) checkAddressee(to raft.ServerID) error {
	if to != t.id {
		return errcode.New(errcode.BrokerNotAvailable, "this is raft server %s, not %s", t.id, to)
	}
	return nil
}

// deliver hands a message to raft and returns its answer.
func (t *transport) deliver(ctx context.Context, rpc raft.RPC) (any, error) {
	answers := make(chan raft.RPCResponse, 1)
	rpc.RespChan = answers
	inbox := t.inbox
	if request, ok := rpc.Command.(*raft.AppendEntriesRequest); ok {
		if len(request.Entries) > 0 {
			_ = t.store.topUpReserve(0) // on a full disk, the entries live on what is left of it
		} else if r := t.raft.Load(); isHeartbeat(request) && r.State() == raft.Follower && r.CurrentTerm() == request.Term {
			t.onHeartbeat(rpc) // past raft's main loop, which may be waiting for the disk
			inbox = nil
		}
	}
	for {
		select {
		case inbox <- rpc:
			inbox = nil
		case answer := <-answers:
			if t.store.abandoned.Load() { // the answer may rest on a vote that was not stored
				return nil, errClosed
			}
			return answer.Response, answer.Error
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-t.life.Done():
			return nil, errClosed
		}
	}
}

func isHeartbeat(request *raft.AppendEntriesRequest) bool {
	return request.PrevLogEntry == 0 && len(request.Entries) == 0 && request.LeaderCommitIndex == 0
}

func send[Message, Answer any](t *transport, to raft.ServerID, at raft.ServerAddress, method string, message *Message, answer *Answer) error {
	ctx, cancel := context.WithTimeout(t.life, raftCallTimeout)
	defer cancel()
	t.roster.learn(nodeOf(to), addressOf(at))
	got, err := callNode[addressed[Message], Answer](ctx, t.roster, nodeOf(to), method, &addressed[Message]{To: to, Message: message})
	if err != nil {
		return fmt.Errorf("%w: %w", errUndelivered, err)
	}
	*answer = *got
	return nil
}

// AppendEntries waits for a broker that is down. If it failed instead, raft would
// back off for up to ten seconds, and leave that broker waiting when it starts.
func (t *transport) AppendEntries(to raft.ServerID, at raft.ServerAddress, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) error {
	if isHeartbeat(request) {
		err := send(t, to, at, heartbeatMethod, request, response)
		if err == nil {
			t.noteAnswer(to, request, response)
		}
		return err
	}
	for failures := 0; ; failures++ {
		err := send(t, to, at, appendMethod, request, response)
		if err == nil {
			t.noteAnswer(to, request, response)
			t.announceCommit()
			return nil
		}
		if !pause(t.life, t.life, backoff(failures)) || !t.replicatesTo(to, request.Term) {
			return err
		}
	}
}

func (t *transport) replicatesTo(id raft.ServerID, term uint64) bool {
	r := t.raft.Load()
	if r == nil || r.State() != raft.Leader || r.CurrentTerm() != term {
		return false
	}
	_, member := findServer(r, id)
	return member
}

func (t *transport) RequestVote(to raft.ServerID, at raft.ServerAddress, request *raft.RequestVoteRequest, response *raft.RequestVoteResponse) error {
	return send(t, to, at, voteMethod, request, response)
}

func (t *transport) RequestPreVote(to raft.ServerID, at raft.ServerAddress, request *raft.RequestPreVoteRequest, response *raft.RequestPreVoteResponse) error {
	return send(t, to, at, preVoteMethod, request, response)
}

func (t *transport) TimeoutNow(to raft.ServerID, at raft.ServerAddress, request *raft.TimeoutNowRequest, response *raft.TimeoutNowResponse) error {
	return send(t, to, at, timeoutNowMethod, request, response)
}

// AppendEntriesPipeline declines, since the controller has one entry under way at a time.
func (*transport) AppendEntriesPipeline(raft.ServerID, raft.ServerAddress) (raft.AppendPipeline, error) {
	return nil, raft.ErrPipelineReplicationNotSupported
}

func (t *transport) Consumer() <-chan raft.RPC { return t.inbox }

func (t *transport) LocalAddr() raft.ServerAddress { return t.address }

func (t *transport) SetHeartbeatHandler(handle func(raft.RPC)) { t.onHeartbeat = handle }

func (*transport) EncodePeer(_ raft.ServerID, address raft.ServerAddress) []byte {
	return []byte(address)
}

func (*transport) DecodePeer(encoded []byte) raft.ServerAddress { return raft.ServerAddress(encoded) }
