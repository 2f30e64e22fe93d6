package cli

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/cli/remote"
)

const (
	everything  = "*"
	clusterName = "kafka-cluster"
)

// resourceKind is a type of resource, with the operations that mean something for it besides "all", and those that each role needs.
type resourceKind struct {
	flag                           string
	operations, producer, consumer string
}

var resourceKinds = map[kmsg.ACLResourceType]resourceKind{
	kmsg.ACLResourceTypeTopic:           {"topic", "read write create delete alter describe describe-configs alter-configs", "write describe create", "read describe"},
	kmsg.ACLResourceTypeGroup:           {"group", "read delete describe describe-configs alter-configs", "", "read"},
	kmsg.ACLResourceTypeTransactionalId: {"transactional-id", "write describe", "write describe", ""},
	kmsg.ACLResourceTypeCluster:         {"cluster", "create alter describe cluster-action describe-configs alter-configs idempotent-write", "", ""},
}

// aclFlags spell out rules, or pick some among those that exist.
type aclFlags struct {
	users, principals, hosts, operationNames []string
	topics, groups, transactionalIDs         []string
	cluster, prefixed, deny                  bool
	producer, consumer                       bool

	// check fills these in, and adds the users to the principals.
	resources  map[kmsg.ACLResourceType][]string
	operations []kmsg.ACLOperation
}

func (f *aclFlags) addTo(cmd *cobra.Command, roles bool) {
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringArrayVar(&f.users, "user", nil, "a user's `NAME`, or * for everyone; may be repeated, like each flag that takes a value")
	flags.StringArrayVar(&f.principals, "principal", nil, "the same in Kafka's form, `TYPE:NAME`")
	flags.StringArrayVar(&f.hosts, "host", nil, "the client's `ADDRESS` or network, such as 10.0.0.0/8 (default any)")
	flags.StringArrayVar(&f.topics, "topic", nil, "a topic's `NAME`, or * for all")
	flags.StringArrayVar(&f.groups, "group", nil, "a group's `NAME`, or * for all")
	flags.StringArrayVar(&f.transactionalIDs, "transactional-id", nil, "a transactional `ID`, or * for all")
	flags.BoolVar(&f.cluster, "cluster", false, "the cluster itself")
	flags.BoolVar(&f.prefixed, "prefixed", false, "the names of topics, groups and transactional ids are prefixes")
	flags.StringSliceVar(&f.operationNames, "operation", nil, "`OPERATION`s, with commas: "+strings.Join(operationNames(), ", "))
	flags.BoolVar(&f.deny, "deny", false, "rules that deny, and so override those that allow")
	if roles {
		flags.BoolVar(&f.producer, "producer", false, "what a producer needs for --topic, and for any --transactional-id")
		flags.BoolVar(&f.consumer, "consumer", false, "what a consumer needs for --topic, and for any --group")
	}
	completeFlag(cmd, "operation", operationNames()...)
}

func operationNames() []string {
	names := []string{"all"}
	for _, kind := range resourceKinds {
		names = append(names, strings.Fields(kind.operations)...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// spell writes one of Kafka's constants as the flags do.
func spell(constant interface{ String() string }) string {
	return strings.ToLower(strings.ReplaceAll(constant.String(), "_", "-"))
}

// parseOperations takes Kafka's spellings too.
func parseOperations(names []string) (operations []kmsg.ACLOperation, err error) {
	for _, name := range names {
		operation, err := kmsg.ParseACLOperation(strings.TrimSpace(name))
		if err != nil || !slices.Contains(operationNames(), spell(operation)) {
			return nil, usagef("the operation %q is not one of %s", name, strings.Join(operationNames(), ", "))
		}
		operations = append(operations, operation)
	}
	return operations, nil
}

func (f *aclFlags) check() (err error) {
	if slices.Contains(slices.Concat(f.users, f.hosts, f.topics, f.groups, f.transactionalIDs), "") {
		return usagef("a name cannot be empty; write '*' for all")
	}
	for _, principal := range f.principals {
		if kind, name, _ := strings.Cut(principal, ":"); kind == "" || name == "" {
			return usagef("the principal %q is not TYPE:NAME, such as User:ann", principal)
		}
	}
	for _, user := range f.users {
		if strings.HasPrefix(user, "User:") {
			return usagef("--user takes the name alone; use --principal for %q", user)
		}
		f.principals = append(f.principals, "User:"+user)
	}
	f.resources = map[kmsg.ACLResourceType][]string{
		kmsg.ACLResourceTypeTopic: f.topics, kmsg.ACLResourceTypeGroup: f.groups, kmsg.ACLResourceTypeTransactionalId: f.transactionalIDs,
	}
	if maps.DeleteFunc(f.resources, func(_ kmsg.ACLResourceType, names []string) bool { return len(names) == 0 }); f.cluster {
		f.resources[kmsg.ACLResourceTypeCluster] = []string{clusterName}
	}
	f.operations, err = parseOperations(f.operationNames)
	return err
}

func (f *aclFlags) pattern(kind kmsg.ACLResourceType) kmsg.ACLResourcePatternType {
	if f.prefixed && kind != kmsg.ACLResourceTypeCluster {
		return kmsg.ACLResourcePatternTypePrefixed
	}
	return kmsg.ACLResourcePatternTypeLiteral
}

// rules returns those that the flags spell out, in order.
func (f *aclFlags) rules() (rules []remote.ACL, err error) {
	switch role := f.producer || f.consumer; {
	case len(f.principals) == 0:
		return nil, usagef("give --user or --principal")
	case len(f.resources) == 0:
		return nil, usagef("give --topic, --group, --transactional-id or --cluster")
	case role == (len(f.operations) > 0):
		return nil, usagef("give either --operation, or --producer or --consumer")
	case role && (f.deny || len(f.topics) == 0):
		return nil, usagef("--producer and --consumer need --topic, and cannot go with --deny")
	}
	rule := remote.ACL{Host: everything, Permission: kmsg.ACLPermissionTypeAllow}
	if f.deny {
		rule.Permission = kmsg.ACLPermissionTypeDeny
	}
	for _, rule.ResourceType = range slices.Sorted(maps.Keys(f.resources)) {
		operations, err := f.operationsOn(resourceKinds[rule.ResourceType])
		if err != nil {
			return nil, err
		}
		rule.Pattern = f.pattern(rule.ResourceType)
		for _, rule.Name = range f.resources[rule.ResourceType] {
			for _, rule.Operation = range operations {
				rules = append(rules, f.forEveryone(rule)...)
			}
		}
	}
	slices.SortFunc(rules, remote.ACL.Compare)
	return slices.Compact(rules), nil
}

func (f *aclFlags) forEveryone(rule remote.ACL) (rules []remote.ACL) {
	for _, rule.Principal = range f.principals {
		if len(f.hosts) == 0 {
			rules = append(rules, rule)
		}
		for _, rule.Host = range f.hosts {
			rules = append(rules, rule)
		}
	}
	return rules
}

func (f *aclFlags) operationsOn(kind resourceKind) ([]kmsg.ACLOperation, error) {
	var names []string
	for _, operation := range f.operations {
		if names = append(names, spell(operation)); operation != kmsg.ACLOperationAll && !slices.Contains(strings.Fields(kind.operations), spell(operation)) {
			return nil, usagef("%s does not apply to --%s, which has: all %s", spell(operation), kind.flag, kind.operations)
		}
	}
	if f.producer {
		names = append(names, strings.Fields(kind.producer)...)
	}
	if f.consumer {
		names = append(names, strings.Fields(kind.consumer)...)
	}
	if len(names) == 0 {
		return nil, usagef("that role needs nothing of --%s", kind.flag)
	}
	return parseOperations(names)
}

// checkEffect refuses new rules that brokers would store and never apply.
func (f *aclFlags) checkEffect() error {
	for _, host := range f.hosts {
		_, notAddress := netip.ParseAddr(host)
		if _, notNetwork := netip.ParsePrefix(host); notAddress != nil && notNetwork != nil && host != everything {
			return usagef("--host %q is not an IP address or a network; brokers do not look names up", host)
		}
	}
	for _, name := range slices.Concat(f.topics, f.groups, f.transactionalIDs) {
		if strings.HasSuffix(name, everything) && (f.prefixed || name != everything) {
			return usagef("%q is not a pattern; give '*' alone for every name, or the beginning of a name with --prefixed", name)
		}
	}
	return nil
}

// picks reports whether a rule fits each flag that was given. With broadly, so
// does one that covers the name by a prefix, or the name or the user by a wildcard.
func (f *aclFlags) picks(rule remote.ACL, broadly bool) bool {
	namesIt := slices.ContainsFunc(f.resources[rule.ResourceType], func(name string) bool {
		switch {
		case !broadly || f.prefixed:
			return rule.Name == name && rule.Pattern == f.pattern(rule.ResourceType)
		case rule.Pattern == kmsg.ACLResourcePatternTypePrefixed:
			return strings.HasPrefix(name, rule.Name)
		default:
			return rule.Name == name || rule.Name == everything
		}
	})
	return (len(f.resources) == 0 && (!f.prefixed || rule.Pattern == kmsg.ACLResourcePatternTypePrefixed) || namesIt) &&
		(among(f.principals, rule.Principal) || broadly && rule.Principal == "User:"+everything) &&
		among(f.hosts, rule.Host) && among(f.operations, rule.Operation) && (!f.deny || rule.Permission == kmsg.ACLPermissionTypeDeny)
}

// among is true of every value if there is no choice.
func among[T comparable](choice []T, value T) bool {
	return len(choice) == 0 || slices.Contains(choice, value)
}
