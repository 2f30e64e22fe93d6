package cluster

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/peer"
)

// nobody stands for a node id where there is none.
const nobody = -1

// maxAddresses is how many places are remembered for one broker, besides the one in --peers.
const maxAddresses = 3

// serverID is the name by which raft knows a broker. It includes the directory,
// so a broker that has lost its disk, and with it its votes and entries, is a stranger to raft.
func serverID(node int32, directoryID string) raft.ServerID {
	return raft.ServerID(strconv.Itoa(int(node)) + "/" + directoryID)
}

// nodeOf returns nobody for an id that serverID did not make.
func nodeOf(id raft.ServerID) int32 {
	text, _, _ := strings.Cut(string(id), "/")
	node, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return nobody
	}
	return int32(node)
}

// serverAddress is distinct for each node, as raft demands, even if one takes over the address of another.
func serverAddress(node int32, address string) raft.ServerAddress {
	return raft.ServerAddress(strconv.Itoa(int(node)) + "@" + address)
}

func addressOf(address raft.ServerAddress) string {
	_, hostPort, _ := strings.Cut(string(address), "@")
	return hostPort
}

// roster knows where other brokers may be found. After a move, --peers may be
// right and raft's configuration wrong or the reverse, so each address is tried
// in turn. The handshake makes sure that a wrong one does no harm.
type roster struct {
	peers  *peer.Node
	voters map[int32]string // as in --peers

	mu sync.Mutex
	// learnt has the addresses from raft and from the brokers themselves, the newest last.
	learnt map[int32][]string
	// current has the address to try next, which is the last that worked if any has.
	current map[int32]string
}

func newRoster(peers *peer.Node, voters map[int32]string) *roster {
	return &roster{peers: peers, voters: voters, learnt: map[int32][]string{}, current: map[int32]string{}}
}

func (r *roster) learn(node int32, address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if known := r.learnt[node]; address != "" && address != r.voters[node] && !slices.Contains(known, address) {
		r.learnt[node] = append(known[max(0, len(known)+1-maxAddresses):], address)
	}
}

// address returns where to look for a node now, or "".
func (r *roster) address(node int32) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current[node] == "" {
		r.moveOn(node)
	}
	return r.current[node]
}

// missed notes that a node was not found at an address.
func (r *roster) missed(node int32, address string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.current[node] == address {
		r.moveOn(node)
	}
}

func (r *roster) moveOn(node int32) {
	all := r.learnt[node]
	if listed, ok := r.voters[node]; ok {
		all = append([]string{listed}, all...)
	}
	if len(all) > 0 {
		r.current[node] = all[(slices.Index(all, r.current[node])+1)%len(all)]
	}
}

// callNode calls a broker wherever it is thought to be.
func callNode[Req, Resp any](ctx context.Context, r *roster, node int32, method string, request *Req) (*Resp, error) {
	address := r.address(node)
	response, err := peer.Call[Req, Resp](ctx, r.peers, node, address, method, request)
	if err != nil && !answered(err) && !errors.Is(err, context.Canceled) {
		r.missed(node, address)
	}
	return response, err
}

// answered reports whether err is what the broker that was called had to say.
func answered(err error) bool {
	_, coded := errors.AsType[*errcode.Error](err)
	return coded
}
