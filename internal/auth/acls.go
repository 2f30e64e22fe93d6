package auth

import (
	"slices"
	"sort"
	"strings"
	"sync/atomic"
)

// aclOverheadBytes is what an ACL takes in memory beyond its text.
const aclOverheadBytes = 96

// ACLs is a set of ACLs that never changes. Nil is empty.
type ACLs struct {
	sorted    []ACL // by compareACLs
	sizeBytes int
	version   uint64
}

var lastVersion atomic.Uint64

// Version differs between any two sets that this process has made, and is 0 for nil.
func (s *ACLs) Version() uint64 {
	if s == nil {
		return 0
	}
	return s.version
}

// List returns every ACL, with those on one resource together. It must not be modified.
func (s *ACLs) List() []ACL {
	if s == nil {
		return nil
	}
	return s.sorted
}

// SizeBytes is about what the set takes in memory.
func (s *ACLs) SizeBytes() int {
	if s == nil {
		return 0
	}
	return s.sizeBytes
}

// SizeBytes is what a adds to that of a set.
func (a *ACL) SizeBytes() int { return aclOverheadBytes + len(a.Name) + len(a.Principal) + len(a.Host) }

// Has reports whether the set holds a.
func (s *ACLs) Has(a ACL) bool {
	_, found := slices.BinarySearchFunc(s.List(), a, compareACLs)
	return found
}

// With returns the set after a change.
func (s *ACLs) With(added, removed []ACL) *ACLs {
	added = slices.Compact(slices.SortedFunc(slices.Values(added), compareACLs))
	rest := s.List()
	next := &ACLs{sorted: make([]ACL, 0, len(rest)+len(added)), sizeBytes: s.SizeBytes(), version: lastVersion.Add(1)}
	for _, a := range added {
		i, found := slices.BinarySearchFunc(rest, a, compareACLs)
		if next.sorted, rest = append(next.sorted, rest[:i]...), rest[i:]; !found {
			next.sorted = append(next.sorted, a)
			next.sizeBytes += a.SizeBytes()
		}
	}
	next.sorted = append(next.sorted, rest...)

	kept, rest := next.sorted[:0], next.sorted
	for _, a := range slices.SortedFunc(slices.Values(removed), compareACLs) {
		if i, found := slices.BinarySearchFunc(rest, a, compareACLs); found {
			kept, rest = append(kept, rest[:i]...), rest[i+1:]
			next.sizeBytes -= a.SizeBytes()
		}
	}
	kept = append(kept, rest...)
	next.sorted = kept
	return next
}

// on returns the ACLs with exactly this type, pattern and name.
func (s *ACLs) on(t ResourceType, pattern Pattern, name string) []ACL {
	all := s.List()
	all = all[sort.Search(len(all), func(i int) bool { return all[i].compareResource(t, pattern, name) >= 0 }):]
	return all[:sort.Search(len(all), func(i int) bool { return all[i].compareResource(t, pattern, name) > 0 })]
}

// ofType returns the ACLs on resources of one type.
func (s *ACLs) ofType(t ResourceType) []ACL {
	all := s.List()
	all = all[sort.Search(len(all), func(i int) bool { return all[i].Type >= t }):]
	return all[:sort.Search(len(all), func(i int) bool { return all[i].Type > t })]
}

// longestPrefix returns the longest name of a prefixed ACL that name starts with, or the empty string.
// Each step jumps to what name shares with its neighbour in the order, so a long name costs no more steps than a short one.
func (s *ACLs) longestPrefix(t ResourceType, name string) string {
	for all := s.List(); name != ""; {
		all = all[:sort.Search(len(all), func(i int) bool { return all[i].compareResource(t, Prefixed, name) > 0 })]
		if len(all) == 0 || all[len(all)-1].Type != t || all[len(all)-1].Pattern != Prefixed {
			break
		}
		neighbour := all[len(all)-1].Name
		if strings.HasPrefix(name, neighbour) {
			return neighbour
		}
		shared := 0
		for name[shared] == neighbour[shared] {
			shared++
		}
		name = name[:shared]
	}
	return ""
}

// heldBy narrows the ACLs on one resource to those of a principal.
func heldBy(acls []ACL, principal string) []ACL {
	acls = acls[sort.Search(len(acls), func(i int) bool { return acls[i].Principal >= principal }):]
	return acls[:sort.Search(len(acls), func(i int) bool { return acls[i].Principal > principal })]
}
