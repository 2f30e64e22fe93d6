//go:build conformance

package conformance

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

type (
	acl       = kmsg.CreateACLsRequestCreation
	aclFilter = kmsg.DeleteACLsRequestFilter
)

// rule reads such text as "allow Read topic t" or "deny All group g*". A
// name gets the session's prefix, and ends in * if it is itself a prefix.
func (s session) rule(principal, text string) acl {
	words := strings.Fields(text)
	rule := acl{Principal: principal, Host: "*", ResourceName: "kafka-cluster", ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral}
	for i, field := range []interface{ UnmarshalText([]byte) error }{&rule.PermissionType, &rule.Operation, &rule.ResourceType} {
		if err := field.UnmarshalText([]byte(words[i])); err != nil {
			s.fail("the rule %q: %w", text, err)
		}
	}
	if len(words) < 4 {
		return rule
	}
	if stem, prefixed := strings.CutSuffix(words[3], "*"); stem == "" {
		rule.ResourceName = "*"
	} else if rule.ResourceName = s.name(stem); prefixed {
		rule.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
	}
	return rule
}

func (s session) rules(principal string, texts ...string) *kmsg.CreateACLsRequest {
	request := &kmsg.CreateACLsRequest{}
	for _, text := range texts {
		request.Creations = append(request.Creations, s.rule(principal, text))
	}
	return request
}

// grant sets up rules for the session's user.
func (s session) grant(texts ...string) {
	if len(texts) > 0 {
		s.setUp(s.rules(s.principal(), texts...))
	}
}

func everyRuleOf(principal string) *aclFilter {
	return &aclFilter{
		Principal: &principal, ResourceType: kmsg.ACLResourceTypeAny, ResourcePatternType: kmsg.ACLResourcePatternTypeAny,
		Operation: kmsg.ACLOperationAny, PermissionType: kmsg.ACLPermissionTypeAny,
	}
}

func describeACLs(f *aclFilter) *kmsg.DescribeACLsRequest {
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func deleteACLs(filters ...*aclFilter) *kmsg.DeleteACLsRequest {
	request := &kmsg.DeleteACLsRequest{}
	for _, f := range filters {
		request.Filters = append(request.Filters, *f)
	}
	return request
}

func named(name string, pattern kmsg.ACLResourcePatternType) func(*aclFilter) {
	return func(f *aclFilter) { f.ResourceName, f.ResourcePatternType = &name, pattern }
}

var aclScenarios = []scenario{
	{name: "ACLs in each version", guarded: true, run: func(s session) {
		who := "User:" + s.name("u")
		for version := range s.versions(kmsg.CreateACLs) {
			s := s.at(version)
			s.do(s.rules(who, "allow Read topic t", "allow Read topic t", "deny Write topic t*", "allow All group *", "allow Alter cluster"))
			s.do(s.rules(who, "allow Read topic t", "allow Write transactional_id x"))
			s.do(describeACLs(everyRuleOf(who)))
			s.do(deleteACLs(everyRuleOf(who)))
			s.do(describeACLs(everyRuleOf(who)))
			s.do(deleteACLs(everyRuleOf(who)))
			s.do(s.rules(who))
			s.do(deleteACLs())
		}
	}},
	{name: "ACL filters", guarded: true, run: func(s session) {
		who := "User:" + s.name("u")
		request := s.rules(who, "allow Read topic ab", "allow Write topic ab", "allow All topic a*", "deny Read topic ab*", "allow Describe topic abc*",
			"allow Read topic *", "allow Read group ab", "allow Describe cluster", "allow Describe delegation_token d", "allow CreateTokens user ab")
		request.Creations[1].Host = "192.0.2.1"
		s.do(request)
		filters := []func(*aclFilter){
			named(s.name("ab"), kmsg.ACLResourcePatternTypeAny), named(s.name("ab"), kmsg.ACLResourcePatternTypeLiteral),
			named(s.name("ab"), kmsg.ACLResourcePatternTypePrefixed), named(s.name("ab"), kmsg.ACLResourcePatternTypeMatch),
			named("*", kmsg.ACLResourcePatternTypeMatch), named("*", kmsg.ACLResourcePatternTypeLiteral), named("", kmsg.ACLResourcePatternTypeAny),
			func(f *aclFilter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch },
			func(f *aclFilter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed },
			func(f *aclFilter) { f.ResourceType = kmsg.ACLResourceTypeGroup },
			func(f *aclFilter) { f.Operation = kmsg.ACLOperationAll }, func(f *aclFilter) { f.Operation = kmsg.ACLOperationDescribe },
			func(f *aclFilter) { f.PermissionType = kmsg.ACLPermissionTypeDeny },
			func(f *aclFilter) { f.Host = new("*") }, func(f *aclFilter) { f.Host = new("192.0.2.1") }, func(f *aclFilter) { f.Host = new("") },
			func(f *aclFilter) { f.Principal = new("nobody") },
			func(f *aclFilter) { f.Principal, f.ResourceName = nil, new(s.name("ab")) },
		}
		for _, narrow := range filters {
			s.do(describeACLs(with(everyRuleOf(who), narrow)))
		}
		s.do(deleteACLs(with(everyRuleOf(who), filters[2]), with(everyRuleOf(who), filters[3]), with(everyRuleOf(who), filters[16])))
		s.do(describeACLs(everyRuleOf(who)))
	}},
	{name: "ACLs and filters that are refused", guarded: true, run: func(s session) {
		who := "User:" + s.name("u")
		for _, edit := range []func(*acl){
			func(a *acl) { a.ResourceName = "" }, func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeCluster },
			func(a *acl) { a.Principal = "ann" }, func(a *acl) { a.Principal = "" }, func(a *acl) { a.Principal = "Group:" + s.name("g") },
			func(a *acl) { a.Operation = kmsg.ACLOperationClusterAction }, func(a *acl) { a.ResourceName = s.name("no spaces") },
			func(a *acl) { a.Host = "" }, func(a *acl) { a.Host = "example.com" }, func(a *acl) { a.Host = "192.0.2.0/24" }, func(a *acl) { a.Host = "192.0.2.0/99" },
			func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeAny }, func(a *acl) { a.ResourceType = kmsg.ACLResourceTypeUnknown },
			func(a *acl) { a.ResourcePatternType = kmsg.ACLResourcePatternTypeMatch }, func(a *acl) { a.ResourcePatternType = 9 },
			func(a *acl) { a.Operation = kmsg.ACLOperationAny }, func(a *acl) { a.Operation = 99 },
			func(a *acl) { a.PermissionType = kmsg.ACLPermissionTypeAny }, func(a *acl) { a.PermissionType = kmsg.ACLPermissionTypeUnknown },
		} {
			s.allowing(unknownACLConstant).do(with(s.rules(who, "allow Read topic t", "allow Read topic beside"), func(r *kmsg.CreateACLsRequest) { edit(&r.Creations[0]) }))
		}
		for _, edit := range []func(*aclFilter){
			func(f *aclFilter) { f.ResourceType = kmsg.ACLResourceTypeUnknown }, func(f *aclFilter) { f.ResourceType = 99 },
			func(f *aclFilter) { f.ResourcePatternType = kmsg.ACLResourcePatternTypeUnknown },
			func(f *aclFilter) { f.Operation = kmsg.ACLOperationUnknown }, func(f *aclFilter) { f.PermissionType = kmsg.ACLPermissionTypeUnknown },
		} {
			s.expecting(unknownACLConstant).do(describeACLs(with(everyRuleOf(who), edit)))
			s.allowing(unknownACLConstant).do(deleteACLs(with(everyRuleOf(who), edit)))
		}
		s.do(describeACLs(everyRuleOf(who)))
	}},
	{name: "ACLs decide by name, principal and host", guarded: true, run: func(s session) {
		u := s.user("u")
		var names []string
		for _, base := range []string{"a", "ab", "abc", "b", "c", "d", "e", "f", "g", "h"} {
			names = append(names, s.topic(base, 1).name)
		}
		look := func() { u.at(12).do(withOperations(metadata(names...))) }
		u.grant("allow Read topic a*", "allow Write topic ab", "deny Read topic abc", "allow All topic b", "deny Describe topic b", "allow All topic c", "deny Write topic c")
		look()
		u.do(describeTopicPartitions(10, names[0], names[3], names[4]))
		request := s.rules(u.principal(), "allow Read topic d", "allow Read topic e", "allow Write topic f", "allow Alter topic g", "allow Delete topic h", "deny All topic ab*")
		rules := request.Creations
		rules[0].Host, rules[1].Host, rules[2].Principal, rules[3].Principal, rules[4].Principal = "127.0.0.1", "192.0.2.1", "User:*", "Group:"+u.login.user, "user:"+u.login.user
		rules[5].Principal, rules[5].Host = "User:*", "127.0.0.1"
		s.do(request)
		look()
		s.at(12).do(withOperations(metadata(names[1]))) // no rule binds a super user
		u.grant("allow AlterConfigs topic *", "allow Describe topic *")
		look()
		s.do(deleteACLs(everyRuleOf(u.principal())))
		look()
	}},
}

func withOperations(r *kmsg.MetadataRequest) *kmsg.MetadataRequest {
	r.IncludeClusterAuthorizedOperations, r.IncludeTopicAuthorizedOperations = true, true
	return r
}
