package auth

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// Policy is how a broker applies ACLs. The zero value allows everything.
type Policy struct {
	Enabled bool
	// SuperUsers are principals, such as User:admin, that may do everything.
	SuperUsers []string
	// AllowWithoutACL opens to everyone a resource that no ACL bears on.
	AllowWithoutACL bool
}

// Identity is a user at an address, under a policy. The zero value may do nothing.
type Identity struct {
	User string
	// Unrestricted is set for a super user, and for everyone without an authorizer.
	Unrestricted bool

	principal       string
	address         netip.Addr
	allowWithoutACL bool
}

// Identify returns the identity of a user who has been authenticated.
func (p *Policy) Identify(user string, address netip.Addr) Identity {
	principal := userPrefix + user
	return Identity{
		User: user, Unrestricted: !p.Enabled || slices.Contains(p.SuperUsers, principal),
		principal: principal, address: address.Unmap().WithZone(""), allowWithoutACL: p.AllowWithoutACL,
	}
}

// May applies Kafka's rule: any ACL that denies wins, and otherwise one must allow. It does not allocate.
func (id *Identity) May(acls *ACLs, op Operation, r Resource) bool {
	if id.Unrestricted || id.principal == "" {
		return id.Unrestricted
	}
	var v verdict
	id.weigh(&v, op, acls.on(r.Type, Literal, r.Name))
	id.weigh(&v, op, acls.on(r.Type, Literal, wildcard))
	for prefix := acls.longestPrefix(r.Type, r.Name); prefix != ""; prefix = acls.longestPrefix(r.Type, prefix[:len(prefix)-1]) {
		id.weigh(&v, op, acls.on(r.Type, Prefixed, prefix))
	}
	return !v.denied && (v.allowed || !v.guarded && id.allowWithoutACL)
}

type verdict struct{ guarded, allowed, denied bool }

func (id *Identity) weigh(v *verdict, op Operation, onResource []ACL) {
	if len(onResource) == 0 {
		return
	}
	v.guarded = true
	for _, principal := range [...]string{id.principal, everyUser} {
		held := heldBy(onResource, principal)
		for i := range held {
			if a := &held[i]; a.covers(op) && id.isAt(a.Host) {
				v.allowed, v.denied = v.allowed || a.Permission == Allow, v.denied || a.Permission == Deny
			}
		}
	}
}

// covers adds the rights that others imply. A denial implies nothing.
func (a *ACL) covers(op Operation) bool {
	switch {
	case a.Operation == op || a.Operation == All:
		return true
	case a.Permission == Deny:
		return false
	case op == Describe:
		return a.Operation == Read || a.Operation == Write || a.Operation == Delete || a.Operation == Alter
	default:
		return op == DescribeConfigs && a.Operation == AlterConfigs
	}
}

// isAt compares addresses and not their text, as Java and Go spell IPv6 differently.
func (id *Identity) isAt(host string) bool {
	if host == wildcard {
		return true
	}
	if strings.Contains(host, "/") {
		network, err := netip.ParsePrefix(host)
		return err == nil && network.Contains(id.address)
	}
	address, err := netip.ParseAddr(host)
	return err == nil && address.Unmap().WithZone("") == id.address
}

// MayOnSome reports whether op is allowed on any resource of a type, whether or not that exists.
func (id *Identity) MayOnSome(acls *ACLs, op Operation, t ResourceType) bool {
	// No ACL has a NUL in its name by intent, so it stands for the names that only a wildcard reaches.
	const unnamed = "\x00"
	if id.May(acls, op, Resource{t, unnamed}) {
		return true
	}
	return slices.ContainsFunc(acls.ofType(t), func(a ACL) bool {
		if a.Permission != Allow || a.Principal != id.principal && a.Principal != everyUser {
			return false
		}
		if a.Pattern == Prefixed {
			a.Name += unnamed
		}
		return id.May(acls, op, Resource{t, a.Name})
	})
}

var operationsOn = [...][]Operation{
	TypeTopic:   {Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs},
	TypeGroup:   {Read, Delete, Describe, DescribeConfigs, AlterConfigs},
	TypeCluster: {Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite},
}

// Operations returns what is allowed on a topic, a group or the cluster, with a bit for each operation.
func (id *Identity) Operations(acls *ACLs, r Resource) (bits int32) {
	for _, op := range operationsOn[r.Type] {
		if id.May(acls, op, r) {
			bits |= 1 << op
		}
	}
	return bits
}

var denialCodes = [...]errcode.Code{
	TypeTopic: errcode.TopicAuthorizationFailed, TypeGroup: errcode.GroupAuthorizationFailed,
	TypeCluster: errcode.ClusterAuthorizationFailed, TypeTransactionalID: errcode.TransactionalIDAuthorizationFailed,
}

// denials are fixed values, so that a request that is refused thousands of partitions allocates nothing for them.
var denials = func() (all [len(denialCodes)][len(operationNames)]error) {
	for t, code := range denialCodes {
		for op, name := range operationNames {
			all[t][op] = &errcode.Error{Code: code, Message: fmt.Sprintf("no ACL gives this user the right %s on the %s", name, typeNames[t])}
		}
	}
	return all
}()

// Denial returns the error for an operation that is not allowed. It names nothing that the caller did not.
func Denial(op Operation, t ResourceType) error { return denials[t][op] }

// Describe says what was asked, for the log.
func (id *Identity) Describe(op Operation, r Resource) []any {
	return []any{"principal", id.principal, "host", id.address, "operation", operationNames[op], "type", typeNames[r.Type], "name", r.Name[:min(len(r.Name), 256)]}
}
