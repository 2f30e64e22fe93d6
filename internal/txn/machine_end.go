package txn

import (
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// end decides the open transaction, or recognizes the retry of a request that did.
func (m *machine) end(request *EndRequest) decision {
	e := m.entries[request.ID]
	if e == nil {
		return refuse(errUnknownProducer)
	}
	retry, err := e.matchEnd(request)
	switch {
	case err != nil:
		return refuse(err)
	case e.State == Ongoing:
		return m.prepare(e, request.Commit, request.Bumps)
	case retry && e.commits() == request.Commit && e.prepared():
		return refuse(errCompleting)
	case retry && e.commits() == request.Commit:
		return decision{producer: e.Producer}
	case !retry && request.Bumps && !request.Commit:
		// The producer cannot know whether its writes arrived, and ending the
		// epoch keeps out any that are still on their way.
		return m.prepare(e, false, true)
	case request.Commit:
		return refuse(errcode.New(errcode.InvalidTxnState, "cannot commit in state %s", e.State))
	default:
		return refuse(errcode.New(errcode.InvalidTxnState, "cannot abort in state %s", e.State))
	}
}

// matchEnd reports whether the request is about the transaction that has been
// decided. In the classic protocol that cannot be told from the next one, empty.
func (e *entry) matchEnd(request *EndRequest) (retry bool, err error) {
	sent, decided := request.Producer, e.prepared() || e.completed()
	switch {
	case request.Bumps && e.completed() && e.Producer.Epoch == 0 && sent == Producer{e.previousID, lastEpoch} && sent.ID >= 0:
		return true, nil
	case sent.ID != e.Producer.ID && sent == e.successor():
		return false, errCompleting
	case sent.ID != e.Producer.ID:
		return false, errUnknownProducer
	case request.Bumps && decided && int(sent.Epoch)+1 == int(e.Producer.Epoch):
		return true, nil
	case sent.Epoch != e.Producer.Epoch:
		return false, errFenced
	case request.Bumps && e.prepared():
		return false, errCompleting
	default:
		return decided && !request.Bumps, nil
	}
}

// prepare fixes the outcome. With bump it also ends the producer's epoch.
func (m *machine) prepare(e *entry, commit, bump bool) decision {
	next := e.movedTo(PrepareAbort, m.nowMillis)
	if commit {
		next.State = PrepareCommit
	}
	if e.State != Ongoing {
		next.StartMillis = m.nowMillis
	}
	if next.bumps = bump; bump {
		next.retryEpoch, next.Producer.Epoch = e.Producer.Epoch, min(e.Producer.Epoch, lastEpoch)+1
		if e.Producer.Epoch >= lastEpoch {
			var ok bool
			if next.nextID, ok = m.takeSpareID(); !ok {
				return refuse(errNeedsProducerID)
			}
		}
	}
	return decision{store: next, producer: next.successor()}
}

// complete follows the last marker of a prepared transaction.
func (m *machine) complete(id string) decision {
	e := m.entries[id]
	next := e.movedTo(CompleteAbort, m.nowMillis)
	if e.commits() {
		next.State = CompleteCommit
	}
	if e.nextID >= 0 {
		next.previousID = e.Producer.ID
	}
	next.Producer, next.nextID, next.Partitions = e.successor(), -1, nil
	return decision{store: next}
}

func (m *machine) timedOut(e *entry) bool {
	return e.State == Ongoing && e.StartMillis+int64(e.TimeoutMillis) < m.nowMillis
}

// abortIfTimedOut fences the producer, which may not know that it is late.
func (m *machine) abortIfTimedOut(id string) decision {
	if e := m.entries[id]; e != nil && m.timedOut(e) {
		return m.prepare(e, false, true)
	}
	return decision{}
}

func (m *machine) expired(e *entry) bool {
	return e.idle() && e.updatedMillis <= m.nowMillis-m.settings.IDExpiration.Milliseconds()
}

func (m *machine) forgetIfExpired(id string) decision {
	e := m.entries[id]
	return decision{forget: e != nil && m.expired(e)}
}

// idsWhere sorts, so that the same events always have the same effects.
func (m *machine) idsWhere(holds func(*machine, *entry) bool) []string {
	var ids []string
	for id, e := range m.entries {
		if holds(m, e) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}
