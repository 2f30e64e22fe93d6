package quota

import (
	"cmp"
	"hash/maphash"
	"net/netip"
	"sync"
	"time"
)

const (
	// maxMeters bounds what invented client ids can cost: about 100 bytes each, so 10 MB. Clients beyond it share one meter.
	maxMeters = 100_000
	// maxDelay keeps a delay within the 31 bits of milliseconds that Kafka's answers have.
	maxDelay = 24 * time.Hour
)

// Window sets the burst that a quota allows. The zero value is Kafka's default, 11 samples of a second.
type Window struct {
	Samples int
	Size    time.Duration
}

// Meters measures the clients of one broker. It is safe for concurrent use.
//
// A meter is a token bucket. It allows the same first burst as Kafka's sliding window, and then paces a client evenly
// where the window would stop it for ten seconds at a time.
type Meters struct {
	window Window
	seed   maphash.Seed

	mu sync.Mutex
	// byClients is keyed by a hash, since a client id can be 32 KiB long.
	byClients map[uint64]*meter
	overflow  [kinds]meter
	sweptAt   time.Time
}

// NewMeters returns meters with nothing on them.
func NewMeters(w Window) *Meters {
	w = Window{cmp.Or(w.Samples, 11), cmp.Or(w.Size, time.Second)}
	return &Meters{window: w, seed: maphash.MakeSeed(), byClients: map[uint64]*meter{}}
}

// meter is the use by the clients that share a quota. It drains at the quota's rate.
type meter struct {
	level           float64
	readAt, emptyAt time.Time
}

// Gauge is one client's view of one quota. The zero value is no quota.
type Gauge struct {
	meters *Meters
	kind   Kind
	key    uint64
	limit  float64
}

// Limited reports whether there is a quota.
func (g *Gauge) Limited() bool { return g.limit > 0 }

// Gauges are a client's quotas, by Kind.
type Gauges [Connections]Gauge

// Gauges finds a client's quotas in t.
func (m *Meters) Gauges(t *Table, user, clientID string) (gauges Gauges) {
	for kind := range Connections {
		if limit, sharers := t.find(kind, user, clientID); limit > 0 {
			gauges[kind] = m.gauge(kind, sharers, limit)
		}
	}
	return gauges
}

// ConnectionGauge finds the quota of an address in t.
func (m *Meters) ConnectionGauge(t *Table, address netip.Addr) Gauge {
	own := Entity{IP: Named(addressName(address))}
	return m.gauge(Connections, own, cmp.Or(t.Of(own)[Names[Connections]], t.Of(Entity{IP: Part{Default: true}})[Names[Connections]]))
}

func (m *Meters) gauge(kind Kind, sharers Entity, limit float64) Gauge {
	type key struct {
		kind    Kind
		sharers Entity
	}
	return Gauge{meters: m, kind: kind, key: maphash.Comparable(m.seed, key{kind, sharers}), limit: limit}
}

// Portion caps an amount at one sample's worth of the quota, so that one answer does not cost a long delay.
func (g *Gauge) Portion(amount int) int {
	if !g.Limited() {
		return amount
	}
	return int(min(float64(amount), max(g.limit*g.meters.window.Size.Seconds(), 1)))
}

// Delay returns how long the client must wait for its use to fall to the quota.
func (g *Gauge) Delay(now time.Time) time.Duration { return g.Use(0, now) }

// UseTime is Use for a quota of Requests. As in Kafka, the delay is at most one sample.
func (g *Gauge) UseTime(spent time.Duration, now time.Time) time.Duration {
	return g.Use(100*spent.Seconds(), now)
}

// Use records an amount, which may be negative to take one back, and returns the Delay.
func (g *Gauge) Use(amount float64, now time.Time) time.Duration {
	if !g.Limited() {
		return 0
	}
	m, burstSamples := g.meters, max(g.meters.window.Samples-1, 1)
	if g.kind == Mutations {
		burstSamples = m.window.Samples
	}
	sample := g.limit * m.window.Size.Seconds()
	burst := sample * float64(burstSamples)

	m.mu.Lock()
	defer m.mu.Unlock()
	used := m.meterOf(g, now)
	if now.After(used.readAt) {
		used.level, used.readAt = max(used.level-g.limit*now.Sub(used.readAt).Seconds(), 0), now
	}
	if used.level += amount; g.kind == Requests {
		used.level = min(used.level, burst+sample)
	}
	used.emptyAt = now.Add(delayOf(used.level / g.limit))
	return delayOf((used.level - burst) / g.limit)
}

func (m *Meters) meterOf(g *Gauge, now time.Time) *meter {
	if known := m.byClients[g.key]; known != nil {
		return known
	}
	if now.Sub(m.sweptAt) > 10*time.Second {
		m.sweptAt = now
		for key, known := range m.byClients {
			if now.After(known.emptyAt) {
				delete(m.byClients, key)
			}
		}
	}
	if len(m.byClients) >= maxMeters {
		return &m.overflow[g.kind]
	}
	fresh := &meter{}
	m.byClients[g.key] = fresh
	return fresh
}

func delayOf(seconds float64) time.Duration {
	return time.Duration(min(max(seconds, 0), maxDelay.Seconds()) * float64(time.Second)).Round(time.Millisecond)
}
