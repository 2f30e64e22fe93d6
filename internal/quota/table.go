// Package quota holds Kafka's client quotas, and measures clients against them.
package quota

import (
	"cmp"
	"iter"
	"maps"
	"math"
	"net/netip"
	"slices"
	"sync/atomic"
	"unicode/utf8"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Kind is something that can be limited.
type Kind uint8

// The kinds. Connections applies to addresses, and the others to users and client ids.
const (
	Produce     Kind = iota // bytes a second
	Fetch                   // bytes a second
	Requests                // percent of one core
	Mutations               // partitions created or deleted a second
	Connections             // new connections a second
	kinds
)

// Names are Kafka's names of the kinds.
var Names = [kinds]string{"producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate", "connection_creation_rate"}

const maxNameBytes = 1024

// Part is the user, client id or address of an Entity. The zero value is absent.
type Part struct {
	// Default stands for every name that has no quota of its own.
	Default bool   `json:"default,omitempty"`
	Named   bool   `json:"named,omitempty"`
	Name    string `json:"name,omitempty"`
}

// Named returns the part for one name.
func Named(name string) Part { return Part{Named: true, Name: name} }

// Present reports whether the entity has this part.
func (p Part) Present() bool { return p.Default || p.Named }

func (p Part) compare(q Part) int {
	rank := func(p Part) int { return slices.Index([]bool{p.Named, p.Default, true}, true) }
	return cmp.Or(cmp.Compare(rank(p), rank(q)), cmp.Compare(p.Name, q.Name))
}

// Entity is whom quotas are set for: an address, or a user, a client id or both.
type Entity struct {
	User     Part `json:"user,omitzero"`
	ClientID Part `json:"client_id,omitzero"`
	IP       Part `json:"ip,omitzero"`
}

func invalid(format string, args ...any) error {
	return errcode.New(errcode.InvalidRequest, format, args...)
}

// Checked returns the entity as it is stored, or why it cannot have quotas.
func (e Entity) Checked() (Entity, error) {
	switch {
	case e == Entity{}:
		return e, invalid("the entity names no user, client-id or ip")
	case e.IP.Present() && (e.User.Present() || e.ClientID.Present()):
		return e, invalid("an ip cannot be combined with a user or a client-id")
	}
	for _, p := range []Part{e.User, e.ClientID, e.IP} {
		if p.Named && (p.Name == "" || len(p.Name) > maxNameBytes || !utf8.ValidString(p.Name)) {
			return e, invalid("a name in an entity must be 1 to %d bytes of UTF-8", maxNameBytes)
		}
	}
	if e.IP.Named {
		address, err := netip.ParseAddr(e.IP.Name)
		if err != nil {
			return e, invalid("%.100q is not an IP address", e.IP.Name)
		}
		e.IP.Name = addressName(address)
	}
	return e, nil
}

func addressName(address netip.Addr) string { return address.Unmap().WithZone("").String() }

// Limits are an entity's quotas, by Kafka's names.
type Limits map[string]float64

// Edit sets or removes one quota.
type Edit struct {
	Name   string  `json:"name"`
	Value  float64 `json:"value"`
	Remove bool    `json:"remove"`
}

// CheckEdits refuses a quota that the entity cannot have.
func (e Entity) CheckEdits(edits []Edit) error {
	var seen [kinds]bool
	for _, edit := range edits {
		i := slices.Index(Names[:], edit.Name)
		if i < 0 || (Kind(i) == Connections) != e.IP.Present() {
			return invalid("%.100q is not a quota of this kind of entity: an ip has %s, and the others %v", edit.Name, Names[Connections], Names[:Connections])
		}
		whole := Kind(i) != Requests && Kind(i) != Mutations
		switch {
		case seen[i]:
			return invalid("%s is changed more than once", edit.Name)
		case edit.Remove:
		case !(edit.Value > 0) || edit.Value > math.MaxInt64 || Kind(i) == Connections && edit.Value > math.MaxInt32:
			return invalid("%s must be greater than 0 and not as large as %g", edit.Name, edit.Value)
		case whole && edit.Value != math.Trunc(edit.Value):
			return invalid("%s must be a whole number, not %g", edit.Name, edit.Value)
		}
		seen[i] = true
	}
	return nil
}

// Edited returns a changed copy.
func (l Limits) Edited(edits []Edit) Limits {
	next := Limits{}
	maps.Copy(next, l)
	for _, edit := range edits {
		if next[edit.Name] = edit.Value; edit.Remove {
			delete(next, edit.Name)
		}
	}
	return next
}

// Setting is all the quotas of one entity.
type Setting struct {
	Entity Entity `json:"entity"`
	Limits Limits `json:"limits,omitempty"`
}

// Table is every quota. It never changes, and is nil when empty.
type Table struct {
	limits  map[Entity]Limits
	version uint64
}

var lastVersion atomic.Uint64

// Version is above 0, and differs between any two tables that this process has made.
func (t *Table) Version() uint64 { return t.version }

func (t *Table) content() map[Entity]Limits {
	if t == nil {
		return nil
	}
	return t.limits
}

// Len returns the number of entities.
func (t *Table) Len() int { return len(t.content()) }

// Of returns what is set for exactly this entity. It must not be modified.
func (t *Table) Of(e Entity) Limits { return t.content()[e] }

// With returns the table after settings have replaced those of their entities.
func (t *Table) With(settings []Setting) *Table {
	next := make(map[Entity]Limits, t.Len()+len(settings))
	maps.Copy(next, t.content())
	for _, s := range settings {
		if next[s.Entity] = s.Limits; len(s.Limits) == 0 {
			delete(next, s.Entity)
		}
	}
	if len(next) == 0 {
		return nil
	}
	return &Table{next, lastVersion.Add(1)}
}

// All yields the settings in a fixed order.
func (t *Table) All() iter.Seq[Setting] {
	return func(yield func(Setting) bool) {
		for _, e := range slices.SortedFunc(maps.Keys(t.content()), func(a, b Entity) int {
			return cmp.Or(a.User.compare(b.User), a.ClientID.compare(b.ClientID), a.IP.compare(b.IP))
		}) {
			if !yield(Setting{e, t.limits[e]}) {
				return
			}
		}
	}
}

// find returns a client's quota by Kafka's order of precedence, or 0. Clients share a meter if they agree in the parts
// that the winning entity has, and sharers names those.
func (t *Table) find(kind Kind, user, clientID string) (limit float64, sharers Entity) {
	anyone := Part{Default: true}
	for _, u := range [...]Part{Named(user), anyone, {}} {
		for _, c := range [...]Part{Named(clientID), anyone, {}} {
			if limit = t.Of(Entity{User: u, ClientID: c})[Names[kind]]; limit == 0 {
				continue
			}
			if u.Present() {
				sharers.User = Named(user)
			}
			if c.Present() {
				sharers.ClientID = Named(clientID)
			}
			return limit, sharers
		}
	}
	return 0, sharers
}
