package cluster

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/hashicorp/raft"
)

// A snapshot has a stream of its own: a line of JSON, the state, and a line of JSON in answer.
const (
	snapshotChannel = "snapshot"
	snapshotTimeout = 2 * time.Minute

	maxSnapshotLineBytes = 256 << 10
	maxSnapshotBytes     = 1 << 30
)

func (t *transport) InstallSnapshot(to raft.ServerID, at raft.ServerAddress, request *raft.InstallSnapshotRequest,
	response *raft.InstallSnapshotResponse, state io.Reader,
) error {
	t.roster.learn(nodeOf(to), addressOf(at))
	if err := t.sendSnapshot(to, request, response, state); err != nil {
		return fmt.Errorf("%w: %w", errUndelivered, err)
	}
	return nil
}

func (t *transport) sendSnapshot(to raft.ServerID, request *raft.InstallSnapshotRequest, response *raft.InstallSnapshotResponse, state io.Reader) error {
	ctx, cancel := context.WithTimeout(t.life, snapshotTimeout)
	defer cancel()
	conn, err := t.roster.peers.DialStream(ctx, nodeOf(to), t.roster.address(nodeOf(to)), snapshotChannel)
	if err != nil {
		return err
	}
	defer hold(ctx, conn)()
	if err := json.NewEncoder(conn).Encode(addressed[raft.InstallSnapshotRequest]{To: to, Message: request}); err != nil {
		return err
	}
	if _, err := io.Copy(conn, state); err != nil {
		return err
	}
	return json.NewDecoder(io.LimitReader(conn, maxSnapshotLineBytes)).Decode(response)
}

// receiveSnapshot hangs up on any failure, and the leader tries again.
func (t *transport) receiveSnapshot(_ int32, conn net.Conn) {
	ctx, cancel := context.WithTimeout(t.life, snapshotTimeout)
	defer cancel()
	defer hold(ctx, conn)()
	source := bufio.NewReaderSize(conn, maxSnapshotLineBytes)
	line, err := source.ReadSlice('\n')
	var request addressed[raft.InstallSnapshotRequest]
	if err != nil || json.Unmarshal(line, &request) != nil || t.checkAddressee(request.To) != nil ||
		request.Message == nil || request.Message.Size > maxSnapshotBytes {
		return
	}
	// All of it first, so that a sender that stalls cannot hold up raft.
	var state bytes.Buffer
	if _, err := io.CopyN(&state, source, request.Message.Size); err != nil {
		return
	}
	if response, err := t.deliver(ctx, raft.RPC{Command: request.Message, Reader: &state}); err == nil {
		_ = json.NewEncoder(conn).Encode(response)
	}
}

// hold makes conn fail once ctx ends. The function that it returns closes conn.
func hold(ctx context.Context, conn net.Conn) (release func()) {
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	return func() {
		stop()
		_ = conn.Close()
	}
}
