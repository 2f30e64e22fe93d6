package auth

import (
	"cmp"
	"net/netip"
	"strings"
	"unicode/utf8"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// The enumerations have the numbers of Kafka's wire, and are stored by them.
type (
	// ResourceType is a kind of thing that rights are held on.
	ResourceType int8
	// Pattern says how the name in an ACL is matched.
	Pattern int8
	// Operation is something that can be done to a resource.
	Operation int8
	// Permission says whether an ACL allows or denies.
	Permission int8
)

// Any matches every value of an enumeration in a Filter.
const Any = 1

// The types of resource. ACLs on the last two are stored for Kafka's tools, and no request needs them.
const (
	TypeTopic ResourceType = iota + 2
	TypeGroup
	TypeCluster
	TypeTransactionalID
	typeDelegationToken
	typeUser
)

// The patterns. Match is for filters: it finds every ACL that bears on a name.
const (
	Match Pattern = iota + 2
	Literal
	Prefixed
)

// The operations.
const (
	All Operation = iota + 2
	Read
	Write
	Create
	Delete
	Alter
	Describe
	ClusterAction
	DescribeConfigs
	AlterConfigs
	IdempotentWrite
	createTokens
	describeTokens
	TwoPhaseCommit
)

// The permissions.
const (
	Deny Permission = iota + 2
	Allow
)

const (
	wildcard = "*"
	// userPrefix makes a user's name a principal.
	userPrefix  = "User:"
	everyUser   = userPrefix + wildcard
	clusterName = "kafka-cluster"
)

var (
	typeNames      = [...]string{TypeTopic: "topic", TypeGroup: "group", TypeCluster: "cluster", TypeTransactionalID: "transactional id"}
	operationNames = [...]string{
		Read: "Read", Write: "Write", Create: "Create", Delete: "Delete", Alter: "Alter", Describe: "Describe", ClusterAction: "ClusterAction",
		DescribeConfigs: "DescribeConfigs", AlterConfigs: "AlterConfigs", IdempotentWrite: "IdempotentWrite", TwoPhaseCommit: "TwoPhaseCommit",
	}
)

// Resource is one thing that rights are held on.
type Resource struct {
	Type ResourceType
	Name string
}

// Cluster is the one resource of its type.
var Cluster = Resource{TypeCluster, clusterName}

// Topic returns a topic as a resource.
func Topic(name string) Resource { return Resource{TypeTopic, name} }

// Group returns a group as a resource.
func Group(id string) Resource { return Resource{TypeGroup, id} }

// TransactionalID returns a transactional id as a resource.
func TransactionalID(id string) Resource { return Resource{TypeTransactionalID, id} }

// ACL allows or denies one operation to one principal.
type ACL struct {
	Type       ResourceType `json:"type"`
	Pattern    Pattern      `json:"pattern"`
	Name       string       `json:"name"`
	Principal  string       `json:"principal"`
	Host       string       `json:"host"`
	Operation  Operation    `json:"operation"`
	Permission Permission   `json:"permission"`
}

func compareACLs(a, b ACL) int {
	return cmp.Or(a.compareResource(b.Type, b.Pattern, b.Name), strings.Compare(a.Principal, b.Principal),
		strings.Compare(a.Host, b.Host), cmp.Compare(a.Operation, b.Operation), cmp.Compare(a.Permission, b.Permission))
}

func (a *ACL) compareResource(t ResourceType, pattern Pattern, name string) int {
	if order := cmp.Or(cmp.Compare(a.Type, t), cmp.Compare(a.Pattern, pattern)); order != 0 {
		return order
	}
	return strings.Compare(a.Name, name)
}

// Check refuses an ACL that cannot be stored.
func (a *ACL) Check() error {
	var fault string
	switch {
	case a.Type < TypeTopic || a.Type > typeUser:
		fault = "names no type of resource"
	case a.Pattern != Literal && a.Pattern != Prefixed:
		fault = "must be literal or prefixed"
	case a.Operation < All || a.Operation > TwoPhaseCommit:
		fault = "names no operation"
	case a.Permission != Deny && a.Permission != Allow:
		fault = "must allow or deny"
	case a.Name == "":
		fault = "has an empty resource name"
	case a.Type == TypeCluster && a.Name != clusterName:
		fault = "must call the cluster " + clusterName
	case !strings.Contains(a.Principal, ":"):
		fault = "needs a principal of the form User:NAME"
	case a.Host == "":
		fault = "needs a host: an address, a network or *"
	case strings.Contains(a.Host, "/") && !isNetwork(a.Host):
		fault = "has a host that is not a network such as 192.0.2.0/24"
	}
	if fault != "" {
		return errcode.New(errcode.InvalidRequest, "the ACL %s", fault)
	}
	for _, text := range []string{a.Name, a.Principal, a.Host} {
		if len(text) > MaxNameBytes || !utf8.ValidString(text) {
			return errcode.New(errcode.InvalidRequest, "the name, principal and host of an ACL must each be at most %d bytes of UTF-8", MaxNameBytes)
		}
	}
	return nil
}

func isNetwork(host string) bool {
	_, err := netip.ParsePrefix(host)
	return err == nil
}

// Filter selects ACLs. A nil string and an enumeration of Any match everything.
type Filter struct {
	Type       ResourceType `json:"type"`
	Pattern    Pattern      `json:"pattern"`
	Name       *string      `json:"name"`
	Principal  *string      `json:"principal"`
	Host       *string      `json:"host"`
	Operation  Operation    `json:"operation"`
	Permission Permission   `json:"permission"`
}

// Check refuses a filter with a value that no ACL can have.
func (f *Filter) Check() error {
	if f.Type < Any || f.Type > typeUser || f.Pattern < Any || f.Pattern > Prefixed ||
		f.Operation < Any || f.Operation > TwoPhaseCommit || f.Permission < Any || f.Permission > Allow {
		return errcode.New(errcode.InvalidRequest, "the filter has an unknown type of resource, pattern, operation or permission")
	}
	for _, text := range []*string{f.Name, f.Principal, f.Host} {
		if text != nil && !utf8.ValidString(*text) {
			return errcode.New(errcode.InvalidRequest, "the filter has a name that is not UTF-8")
		}
	}
	return nil
}

// Matches reports whether the filter selects a.
func (f *Filter) Matches(a *ACL) bool {
	switch {
	case f.Type != Any && f.Type != a.Type,
		f.Operation != Any && f.Operation != a.Operation,
		f.Permission != Any && f.Permission != a.Permission,
		f.Principal != nil && *f.Principal != a.Principal,
		f.Host != nil && *f.Host != a.Host,
		f.Pattern > Match && f.Pattern != a.Pattern:
		return false
	case f.Name == nil:
		return true
	case f.Pattern != Match:
		return *f.Name == a.Name
	case a.Pattern == Literal:
		return *f.Name == a.Name || a.Name == wildcard
	default:
		return strings.HasPrefix(*f.Name, a.Name)
	}
}
