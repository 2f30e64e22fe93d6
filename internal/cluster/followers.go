package cluster

import (
	"sync"
	"time"

	"github.com/hashicorp/raft"
)

// followers is what this broker has seen of the others in the last term that it led. Raft keeps its own view to itself.
type followers struct {
	mu   sync.Mutex
	term uint64
	byID map[raft.ServerID]*follower
}

type follower struct {
	// Its log is the leader's up to matchIndex, whose entry has matchTerm.
	matchIndex, matchTerm uint64
	// toldIndex is the highest commit index that it has been sent.
	toldIndex                uint64
	lastAnswer, lastAtTheEnd time.Time
}

// get returns the zero value for a follower that has not answered in term.
func (f *followers) get(id raft.ServerID, term uint64) follower {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.byID[id]; known != nil && f.term == term {
		return *known
	}
	return follower{}
}

func (t *transport) noteAnswer(from raft.ServerID, request *raft.AppendEntriesRequest, response *raft.AppendEntriesResponse) {
	all, r := &t.followers, t.raft.Load()
	all.mu.Lock()
	defer all.mu.Unlock()
	if r == nil || !response.Success || request.Term < all.term {
		return
	}
	if request.Term > all.term {
		all.term, all.byID = request.Term, map[raft.ServerID]*follower{}
	}
	f := all.byID[from]
	if f == nil {
		f = &follower{}
		all.byID[from] = f
	}
	index, term := request.PrevLogEntry, request.PrevLogTerm
	if count := len(request.Entries); count > 0 {
		index, term = request.Entries[count-1].Index, request.Entries[count-1].Term
	}
	if index > f.matchIndex {
		f.matchIndex, f.matchTerm = index, term
	}
	f.toldIndex = max(f.toldIndex, min(request.LeaderCommitIndex, index))
	if f.lastAnswer = time.Now(); f.matchIndex >= r.LastIndex() {
		f.lastAtTheEnd = f.lastAnswer
	}
}

// announceCommit tells followers at once of entries that have been committed,
// with the empty AppendEntries that raft would send only after its CommitTimeout.
func (t *transport) announceCommit() {
	all, r := &t.followers, t.raft.Load()
	if r == nil {
		return
	}
	// In this order: if the term is still the one that this broker led, so was it when the index was read.
	commitIndex := r.CommitIndex()
	term := r.CurrentTerm()
	all.mu.Lock()
	defer all.mu.Unlock()
	if term != all.term || r.State() != raft.Leader || t.life.Err() != nil {
		return
	}
	for id, f := range all.byID {
		index := min(commitIndex, f.matchIndex)
		if index <= f.toldIndex {
			continue
		}
		f.toldIndex = index
		request := &raft.AppendEntriesRequest{
			RPCHeader: t.header(), Term: term, PrevLogEntry: f.matchIndex, PrevLogTerm: f.matchTerm, LeaderCommitIndex: index,
		}
		t.announcers.Go(func() { _ = send(t, id, "", appendMethod, request, &raft.AppendEntriesResponse{}) })
	}
}

func (t *transport) header() raft.RPCHeader {
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte(t.id), Addr: []byte(t.address)}
}
