package broker

import (
	"crypto/tls"
	"net"
	"net/netip"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// Caller is the client at the other end of one connection, on either protocol. It changes only
// when its first authentication ends, so from then on any goroutine may use it.
type Caller struct {
	Entrance *auth.Entrance
	// Host is its address as Kafka's tools print it.
	Host string

	broker   *Broker
	address  netip.Addr
	identity auth.Identity // may do nothing until it is known
}

// NewCaller returns the caller on a new connection. The TLS state is nil for plaintext.
func (b *Broker) NewCaller(at *auth.Entrance, peer net.Addr, state *tls.ConnectionState) (*Caller, error) {
	// To ACLs and quotas, a Unix socket is loopback.
	c := &Caller{Entrance: at, Host: "/localhost", broker: b, address: netip.AddrFrom4([4]byte{127, 0, 0, 1})}
	if tcp, isTCP := peer.(*net.TCPAddr); isTCP {
		c.Host, c.address = "/"+tcp.IP.String(), tcp.AddrPort().Addr()
	}
	if at.DemandsSASL() {
		return c, nil
	}
	user, err := at.UserOf(state)
	if err != nil {
		b.access.failedLogins.Add(1)
		return c, err
	}
	c.identity = b.policy.Identify(user, c.address)
	return c, nil
}

// User returns who the caller has proved to be.
func (c *Caller) User() string { return c.identity.User }

// Unrestricted reports whether the caller may do everything, whatever the ACLs.
func (c *Caller) Unrestricted() bool { return c.identity.Unrestricted }

// acls are those of the image being applied, so that readers woken for a change see it.
func (c *Caller) acls() *auth.ACLs { return c.broker.newest.Load().ACLs }

// May reports whether the caller has a right. It is for leaving out what the caller did not ask for by name.
func (c *Caller) May(op auth.Operation, r auth.Resource) bool {
	return c.identity.Unrestricted || c.identity.May(c.acls(), op, r)
}

// Need returns the denial, if the caller lacks a right, and logs it.
func (c *Caller) Need(op auth.Operation, r auth.Resource) error {
	if c.May(op, r) {
		return nil
	}
	c.broker.access.denials.Add(1)
	c.broker.accessLog.Info("denied a request", c.identity.Describe(op, r)...)
	return auth.Denial(op, r.Type)
}

// Operations returns the caller's rights on a topic, a group or the cluster, as Kafka's bit field.
func (c *Caller) Operations(r auth.Resource) int32 { return c.identity.Operations(c.acls(), r) }

// Permit remembers a verdict on one operation until the ACLs change, so that the data path need not search them.
type Permit struct {
	// version is not the pointer, which would keep an old set in memory for each idle connection.
	version uint64
	topic   string
	known   bool
	err     error
}

// NeedOnTopic is Need with a memory. A permit is for one caller and one operation.
func (c *Caller) NeedOnTopic(op auth.Operation, topic string, p *Permit) error {
	if c.identity.Unrestricted {
		return nil
	}
	if version := c.acls().Version(); !p.known || p.version != version || p.topic != topic {
		*p = Permit{version: version, topic: topic, known: true, err: c.Need(op, auth.Topic(topic))}
	}
	return p.err
}

// WhereAllowed passes to do the items that check does not refuse, and returns an error or nil for each item.
func WhereAllowed[Item any](items []Item, check func(*Item) error, do func([]Item) []error) []error {
	errs := make([]error, len(items))
	allowed := make([]Item, 0, len(items))
	for i := range items {
		if errs[i] = check(&items[i]); errs[i] == nil {
			allowed = append(allowed, items[i])
		}
	}
	if len(allowed) == 0 {
		return errs
	}
	return fillIn(errs, do(allowed))
}

// fillIn gives the items without an error their outcomes, in order.
func fillIn(errs, outcomes []error) []error {
	for i := range errs {
		if errs[i] == nil {
			errs[i], outcomes = outcomes[0], outcomes[1:]
		}
	}
	return errs
}

var errNoAuthorizer = errcode.New(errcode.SecurityDisabled, "this broker does not enforce ACLs; set authorizer.class.name")

// NeedForACLs is Need on the cluster for reading or changing ACLs. A broker that would not enforce them takes none.
func (c *Caller) NeedForACLs(op auth.Operation) error {
	if !c.broker.policy.Enabled {
		return errNoAuthorizer
	}
	return c.Need(op, auth.Cluster)
}
