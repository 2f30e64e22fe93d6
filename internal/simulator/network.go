package simulator

import "time"

const (
	usualDelay = 8 * time.Millisecond
	// longestDelay outlasts a session, and a restart.
	longestDelay = 8 * time.Second
)

// network carries messages between brokers. It may lose, repeat, delay and so reorder them.
type network struct {
	// links is by sender and then receiver.
	links [][]link
	// The chances for each message.
	loss, duplication, delay float64
}

type link struct {
	cutUntil  time.Duration
	heldUntil time.Duration // what is sent before then arrives after it
}

func newNetwork(brokers int) network {
	n := network{links: make([][]link, brokers)}
	for i := range n.links {
		n.links[i] = make([]link, brokers)
	}
	return n
}

// send runs deliver in whichever process the broker runs when the message arrives, if any.
func (w *world) send(from, to int32, deliver func(*process)) {
	arrive := func() {
		if p := w.nodes[to].process; p != nil {
			w.dispatch(&event{process: p, run: func() { deliver(p) }})
		}
	}
	if from == to {
		w.after(0, arrive)
		return
	}
	link := w.network.links[from][to]
	if link.cutUntil > w.now || w.chance(w.network.loss) {
		return
	}
	for sent := false; !sent || w.chance(w.network.duplication); sent = true {
		limit := usualDelay
		if w.chance(w.network.delay) {
			limit = longestDelay
		}
		w.after(max(0, link.heldUntil-w.now)+w.upTo(limit), arrive)
	}
}

// reply is send for an answer, which only the process that asked can get.
func (w *world) reply(from int32, to *process, deliver func()) {
	w.send(from, to.id, func(p *process) {
		if p == to {
			deliver()
		}
	})
}
