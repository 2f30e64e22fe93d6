package txn

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var legalMoves = map[State][]State{
	Empty:          {Empty, Ongoing, PrepareAbort},
	Ongoing:        {Ongoing, PrepareCommit, PrepareAbort},
	PrepareCommit:  {CompleteCommit},
	PrepareAbort:   {CompleteAbort},
	CompleteCommit: {Empty, Ongoing, PrepareAbort},
	CompleteAbort:  {Empty, Ongoing, PrepareAbort},
}

// history sends requests from every producer that was ever given out, which
// stands for zombies, retries and requests that were delayed.
type history struct {
	*rig
	bumps     bool
	producers []Producer
	// committed is how the transaction of each producer ended. Under version 2 it has only one.
	committed map[Producer]bool
	// acknowledged is the partitions that the open transaction is known to have.
	acknowledged []TopicPartition
}

func (h *history) checkMove(id string, next *entry) {
	e := h.m.entries[id]
	switch {
	case e == nil:
	case next == nil:
		if !e.idle() {
			h.t.Fatalf("forgot %+v", e)
		}
	case !slices.Contains(legalMoves[e.State], next.State):
		h.t.Fatalf("moved from %s to %s", e.State, next.State)
	case next.Producer.ID < e.Producer.ID || (next.Producer.ID == e.Producer.ID && next.Producer.Epoch < e.Producer.Epoch):
		h.t.Fatalf("went back from %s to %s", e.Producer, next.Producer)
	case next.prepared():
		if _, again := h.committed[e.Producer]; again && h.bumps {
			h.t.Fatalf("%s ended two transactions", e.Producer)
		}
		if next.Producer.ID != e.Producer.ID || slices.ContainsFunc(h.acknowledged, func(p TopicPartition) bool { return !next.has(p) }) {
			h.t.Fatalf("the markers of %+v miss %s or one of %v", next, e.Producer, h.acknowledged)
		}
		h.committed[e.Producer], h.acknowledged = next.commits(), nil
	}
}

func (h *history) anyProducer(t *rapid.T) Producer {
	return h.producers[max(len(h.producers)-rapid.IntRange(1, 4).Draw(t, "age"), 0)]
}

func (h *history) learn(d decision) {
	if d.err != nil {
		return
	}
	if d.producer.Epoch < 0 || d.producer.Epoch > lastEpoch {
		h.t.Fatalf("gave out %s", d.producer)
	}
	if !slices.Contains(h.producers, d.producer) {
		h.producers = append(h.producers, d.producer)
	}
}

func (h *history) actions() map[string]func(*rapid.T) {
	initAs := func(current Producer) {
		h.learn(h.run("a", func(m *machine) decision { return m.initProducer(&InitRequest{"a", 60_000, current}) }))
	}
	return map[string]func(*rapid.T){
		"start":  func(*rapid.T) { initAs(NoProducer) },
		"resume": func(t *rapid.T) { initAs(h.anyProducer(t)) },
		"add": func(t *rapid.T) {
			request := &AddRequest{ID: "a", Producer: h.anyProducer(t), Bumps: h.bumps, Partitions: []TopicPartition{
				{rapid.SampledFrom([]string{"t", "u"}).Draw(t, "topic"), rapid.Int32Range(0, 2).Draw(t, "partition")},
			}}
			if h.run("a", func(m *machine) decision { return m.add(request) }).err == nil {
				h.acknowledged = append(h.acknowledged, request.Partitions...)
			}
		},
		"end": func(t *rapid.T) {
			request := &EndRequest{"a", h.anyProducer(t), rapid.Bool().Draw(t, "commit"), h.bumps}
			d := h.run("a", func(m *machine) decision { return m.end(request) })
			if committed, ended := h.committed[request.Producer]; d.err == nil && (!ended || committed != request.Commit) {
				t.Fatalf("acknowledged %+v, but ended=%t committed=%t", request, ended, committed)
			}
			h.learn(d)
		},
		"markers": func(*rapid.T) { h.completeAll() },
		"wait": func(t *rapid.T) {
			h.wait(rapid.SampledFrom([]time.Duration{time.Second, 40 * time.Second, 13 * time.Hour}).Draw(t, "delay"))
		},
		"disk":    func(t *rapid.T) { h.diskFull = rapid.IntRange(0, 4).Draw(t, "space") == 4 },
		"restart": func(*rapid.T) { h.restart() },
	}
}

func TestAnyHistoryKeepsItsPromises(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		h := &history{rig: newRig(t), bumps: rapid.Bool().Draw(t, "version 2"), committed: map[Producer]bool{}}
		first := Producer{0, rapid.SampledFrom([]int16{0, lastEpoch - 2, lastEpoch}).Draw(t, "epoch")}
		h.store("a", &entry{
			Transaction:   Transaction{ID: "a", Producer: first, TimeoutMillis: 60_000, StartMillis: -1},
			updatedMillis: h.m.nowMillis, previousID: -1, nextID: -1, retryEpoch: -1,
		})
		h.producers, h.stored = []Producer{first}, h.checkMove
		t.Repeat(h.actions())

		// Left alone, every transaction ends and every id expires.
		h.diskFull = false
		h.wait(time.Hour)
		h.completeAll()
		h.wait(testSettings.IDExpiration)
		if h.restart(); len(h.m.entries) > 0 || h.m.memory.usedBytes.Load() != 0 {
			t.Fatalf("%+v is left, in %d bytes", h.m.entries, h.m.memory.usedBytes.Load())
		}
	})
}
