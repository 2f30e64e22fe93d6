package auth

import (
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var here = netip.MustParseAddr("127.0.0.1")

func drawACL(t *rapid.T) ACL {
	return ACL{
		Type:       rapid.SampledFrom([]ResourceType{TypeTopic, TypeGroup}).Draw(t, "type"),
		Pattern:    rapid.SampledFrom([]Pattern{Literal, Prefixed}).Draw(t, "pattern"),
		Name:       rapid.StringMatching(`[ab]{1,3}|\*`).Draw(t, "name"),
		Principal:  rapid.SampledFrom([]string{"User:alice", "User:bob", "User:*"}).Draw(t, "principal"),
		Host:       rapid.SampledFrom([]string{"*", "127.0.0.1", "127.0.0.2"}).Draw(t, "host"),
		Operation:  rapid.SampledFrom([]Operation{All, Read, Write, Describe}).Draw(t, "operation"),
		Permission: rapid.SampledFrom([]Permission{Allow, Allow, Deny}).Draw(t, "permission"),
	}
}

// plainMay is the rule as Kafka's documentation words it, by a scan.
func plainMay(acls map[ACL]bool, open bool, op Operation, r Resource) bool {
	guarded, allowed := false, false
	for a := range acls {
		if a.Type != r.Type || a.Pattern == Literal && a.Name != r.Name && a.Name != "*" || a.Pattern == Prefixed && !strings.HasPrefix(r.Name, a.Name) {
			continue
		}
		if guarded = true; a.Principal == "User:bob" || a.Host == "127.0.0.2" {
			continue
		}
		if a.Permission == Deny && (a.Operation == op || a.Operation == All) {
			return false
		}
		allowed = allowed || a.Permission == Allow && (a.Operation == op || a.Operation == All || op == Describe)
	}
	return allowed || open && !guarded
}

func TestRightsMatchAScan(t *testing.T) {
	names := []string{"", "c", "*", "*c"}
	for i := 0; len(names[i]) < 4; i++ {
		names = append(names, names[i]+"a", names[i]+"b", names[i]+"c")
	}
	rapid.Check(t, func(t *rapid.T) {
		var set *ACLs
		model := map[ACL]bool{}
		for range 3 {
			added, removed := rapid.SliceOfN(rapid.Custom(drawACL), 0, 8).Draw(t, "added"), []ACL{drawACL(t)}
			if len(set.List()) > 0 {
				removed = append(removed, rapid.SliceOfN(rapid.SampledFrom(set.List()), 0, 3).Draw(t, "removed")...)
			}
			before := slices.Clone(set.List())
			next := set.With(added, removed)
			if !slices.Equal(set.List(), before) || next.Version() == set.Version() {
				t.Fatal("the older set changed, or has the same version")
			}
			set = next
			for _, a := range added {
				model[a] = true
			}
			maps.DeleteFunc(model, func(a ACL, _ bool) bool { return slices.Contains(removed, a) })
		}
		sizeBytes := 0
		for a := range model {
			sizeBytes += a.SizeBytes()
		}
		if want := slices.SortedFunc(maps.Keys(model), compareACLs); !slices.Equal(set.List(), want) || set.SizeBytes() != sizeBytes {
			t.Fatalf("the set has %v in %d bytes, want %v in %d", set.List(), set.SizeBytes(), want, sizeBytes)
		}

		policy := Policy{Enabled: true, AllowWithoutACL: rapid.Bool().Draw(t, "open")}
		alice, op := policy.Identify("alice", here), rapid.SampledFrom([]Operation{Read, Write, Describe}).Draw(t, "asked")
		some := false
		for _, name := range names {
			want := plainMay(model, policy.AllowWithoutACL, op, Topic(name))
			if some = some || want; alice.May(set, op, Topic(name)) != want {
				t.Fatalf("the right on %q is not %v", name, want)
			}
		}
		if alice.MayOnSome(set, op, TypeTopic) != some {
			t.Fatalf("the right on some topic is not %v", some)
		}
	})
}

func TestWhoIsUnrestricted(t *testing.T) {
	denyAll := (*ACLs)(nil).With([]ACL{{TypeTopic, Literal, "*", "User:*", "*", All, Deny}}, nil)
	on := Policy{Enabled: true, SuperUsers: []string{"User:root"}, AllowWithoutACL: true}
	for name, c := range map[string]struct {
		id   Identity
		acls *ACLs
		want bool
	}{
		"a super user":             {on.Identify("root", here), denyAll, true},
		"another user":             {on.Identify("alice", here), denyAll, false},
		"anyone, with no policy":   {new(Policy).Identify(Anonymous, here), denyAll, true},
		"a client not yet checked": {Identity{}, nil, false},
	} {
		if got := c.id.May(c.acls, Read, Topic("t")); got != c.want {
			t.Errorf("%s: allowed = %v", name, got)
		}
	}
}

func TestHostsAreComparedAsAddresses(t *testing.T) {
	for _, c := range []struct {
		client, host string
		want         bool
	}{
		{"::1", "0:0:0:0:0:0:0:1", true}, {"::ffff:10.0.0.1", "10.0.0.1", true}, {"10.0.0.1", "10.0.0.0/24", true},
		{"10.0.1.1", "10.0.0.0/24", false}, {"127.0.0.1", "localhost", false}, {"127.0.0.1", "", false},
	} {
		id := (&Policy{Enabled: true}).Identify("alice", netip.MustParseAddr(c.client))
		if got := id.isAt(c.host); got != c.want {
			t.Errorf("%s is at %q: %v", c.client, c.host, got)
		}
	}
}

func TestAVerdictAllocatesNothing(t *testing.T) {
	set := (*ACLs)(nil).With([]ACL{{TypeTopic, Prefixed, "or", "User:alice", "127.0.0.1", Read, Allow}}, nil)
	alice := (&Policy{Enabled: true}).Identify("alice", here)
	if count := testing.AllocsPerRun(10, func() {
		if !alice.May(set, Read, Topic("orders")) || alice.May(set, Write, Topic("orders")) {
			t.Fatal("wrong verdict")
		}
	}); count > 0 {
		t.Errorf("%v allocations", count)
	}
}

func TestFilters(t *testing.T) {
	stored := []ACL{
		{TypeTopic, Literal, "orders", "User:a", "*", Read, Allow}, {TypeTopic, Literal, "*", "User:a", "*", Write, Allow},
		{TypeTopic, Prefixed, "ord", "User:b", "*", Read, Deny}, {TypeGroup, Prefixed, "orders", "User:a", "::1", All, Allow},
	}
	for want, f := range map[string]Filter{
		"1111": {Any, Any, nil, nil, nil, Any, Any},
		"1001": {Any, Any, new("orders"), nil, nil, Any, Any},
		"1110": {TypeTopic, Match, new("orders"), nil, nil, Any, Any},
		"0011": {Any, Prefixed, nil, nil, nil, Any, Any},
		"1010": {Any, Any, nil, nil, nil, Read, Any},
		"0010": {Any, Any, nil, nil, nil, Any, Deny},
		"1100": {Any, Any, nil, new("User:a"), new("*"), Any, Any},
	} {
		for i := range stored {
			if f.Matches(&stored[i]) != (want[i] == '1') {
				t.Errorf("filter %s is wrong about ACL %d", want, i)
			}
		}
	}
}
