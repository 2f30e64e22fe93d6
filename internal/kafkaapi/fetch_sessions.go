package kafkaapi

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync/atomic"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// A fetch session belongs to the connection that opened it, so it needs no
// lock and ends with its client. Clients start a new session when they
// reconnect; one that does not gets FETCH_SESSION_ID_NOT_FOUND and then does.

const (
	sessionEpochOpen  = 0
	sessionEpochClose = -1

	maxSessionsPerConnection = 4

	// targetBytes is about what a fetchTarget and its index entry take.
	targetBytes = 432
	// maxFetchStateBytes holds some 170,000 partitions. Beyond it wide fetches
	// get no session and are not parked.
	maxFetchStateBytes = 64 << 20
	// freeFetchStateBytes is what a session may hold uncounted.
	freeFetchStateBytes = 16 * targetBytes
)

// fetchBudget bounds what all connections keep between and during fetches.
type fetchBudget struct {
	maxSessions int64
	sessions    atomic.Int64
	stateBytes  atomic.Int64
}

// fetchSessions is the sessions of one connection.
type fetchSessions struct {
	budget    *fetchBudget
	anonymous fetchSession
	open      []*fetchSession // oldest first
}

// apply updates the session that a request names and returns it.
func (all *fetchSessions) apply(request *kafka.FetchRequest, byID bool) (session *fetchSession, incremental bool, code errcode.Code) {
	at := slices.IndexFunc(all.open, func(s *fetchSession) bool { return s.id == request.SessionID })
	if request.SessionEpoch == sessionEpochOpen || request.SessionEpoch == sessionEpochClose {
		if at >= 0 {
			all.remove(all.open[at])
		}
		return all.applyFull(request, byID), false, errcode.None
	}

	switch {
	case at < 0:
		return nil, false, errcode.FetchSessionIDNotFound
	case all.open[at].nextEpoch != request.SessionEpoch:
		return nil, false, errcode.InvalidFetchSessionEpoch
	case all.open[at].byID != byID:
		return nil, false, errcode.FetchSessionTopicIDError
	}
	session = all.open[at]
	session.nextEpoch = session.nextEpoch%math.MaxInt32 + 1
	session.update(request.Partitions)
	session.forget(request.Forgotten)
	all.charge(session)
	switch {
	case session.overBudget:
		all.remove(session)
		return nil, false, errcode.FetchSessionIDNotFound
	case len(session.targets) == 0:
		all.remove(session) // which the id of 0 in the answer tells the client
		all.anonymous.replace(request.Partitions)
		all.charge(&all.anonymous)
		return &all.anonymous, false, errcode.None
	}
	return session, true, errcode.None
}

func (all *fetchSessions) applyFull(request *kafka.FetchRequest, byID bool) *fetchSession {
	session := &all.anonymous
	session.replace(request.Partitions)
	all.charge(session)
	if request.SessionEpoch == sessionEpochClose || session.overBudget {
		return session
	}
	if len(all.open) == maxSessionsPerConnection {
		all.remove(all.open[0])
	}
	if all.budget.sessions.Add(1) > all.budget.maxSessions {
		all.budget.sessions.Add(-1)
		return session
	}
	opened := new(*session)
	all.anonymous = fetchSession{}
	opened.id, opened.nextEpoch, opened.byID = rand.Int32N(math.MaxInt32)+1, 1, byID
	all.open = append(all.open, opened)
	return opened
}

// afterFetch lets go of what only the answered fetch needed.
func (all *fetchSessions) afterFetch(session *fetchSession, incremental bool) {
	switch {
	case session.overBudget:
		all.empty(session)
	case incremental:
		session.rotate()
	}
}

func (all *fetchSessions) charge(session *fetchSession) {
	session.shrink()
	dueBytes := max(session.stateBytes-freeFetchStateBytes, 0)
	if dueBytes != session.chargedBytes {
		totalBytes := all.budget.stateBytes.Add(int64(dueBytes - session.chargedBytes))
		session.overBudget = dueBytes > session.chargedBytes && totalBytes > maxFetchStateBytes
		session.chargedBytes = dueBytes
	}
}

func (all *fetchSessions) empty(session *fetchSession) {
	all.budget.stateBytes.Add(-int64(session.chargedBytes))
	*session = fetchSession{}
}

func (all *fetchSessions) remove(session *fetchSession) {
	all.open = slices.DeleteFunc(all.open, func(s *fetchSession) bool { return s == session })
	all.budget.sessions.Add(-1)
	all.empty(session)
}

func (all *fetchSessions) close() {
	for len(all.open) > 0 {
		all.remove(all.open[0])
	}
	all.empty(&all.anonymous)
}
