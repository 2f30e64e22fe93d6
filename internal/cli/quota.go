package cli

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
)

var quotaKeys = []string{"producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate", "connection_creation_rate"}

// entityKinds are Kafka's names, and those of the flags.
var entityKinds = []string{"user", "client-id", "ip"}

func newQuotaCommand() *cobra.Command {
	t := &target{}
	cmd := &cobra.Command{Use: "quota", Short: "Set, list and remove limits on clients' rates"}
	t.addFlags(cmd)
	cmd.AddCommand(newQuotaSetCommand(t), newQuotaListCommand(t), newQuotaRemoveCommand(t))
	return cmd
}

func addEntityFlags(cmd *cobra.Command) {
	cmd.Flags().SortFlags = false
	for _, kind := range entityKinds {
		cmd.Flags().String(kind, "", "the "+kind+" `NAME`")
		cmd.Flags().Bool("default-"+kind, false, "each "+kind+" that has no quota of its own")
	}
	cmd.Flag("ip").Usage = "the client's `ADDRESS`, for connection_creation_rate"
}

func entityOf(cmd *cobra.Command, required bool) (remote.Entity, error) {
	entity := remote.Entity{}
	for _, kind := range entityKinds {
		name, named := cmd.Flag(kind).Value.String(), cmd.Flag(kind).Changed
		_, notAddress := netip.ParseAddr(name)
		switch byDefault, _ := cmd.Flags().GetBool("default-" + kind); {
		case named && (byDefault || name == "" || name == everything):
			return nil, usagef("give either --%s with a name, or --default-%[1]s", kind)
		case named && kind == "ip" && notAddress != nil:
			return nil, usagef("--ip %q is not an IP address", name)
		case named:
			entity[kind] = &name
		case byDefault:
			entity[kind] = nil
		}
	}
	if _, byAddress := entity["ip"]; byAddress && len(entity) > 1 {
		return nil, usagef("an address has quotas of its own, apart from users and client ids")
	}
	if required && len(entity) == 0 {
		return nil, usagef("give --user, --client-id or --ip, or one of their defaults")
	}
	return entity, nil
}

func checkQuotaKey(key string) error {
	if !slices.Contains(quotaKeys, key) {
		return usagef("%q is not one of %s", key, strings.Join(quotaKeys, ", "))
	}
	return nil
}

func parseLimits(args []string) (map[string]float64, error) {
	limits := map[string]float64{}
	for _, arg := range args {
		key, text, _ := strings.Cut(arg, "=")
		if err := checkQuotaKey(key); err != nil {
			return nil, err
		}
		value, _ := strconv.ParseFloat(text, 64) // a failure gives 0 or infinity
		if bytes, ok := parseBytes(strings.TrimSuffix(text, "/s")); ok && strings.HasSuffix(key, "_byte_rate") {
			value = math.Floor(bytes)
		}
		if _, repeated := limits[key]; repeated || !(value > 0) || math.IsInf(value, 0) {
			return nil, usagef("give %s one value above 0, as in producer_byte_rate=10MiB or request_percentage=50", key)
		}
		limits[key] = value
	}
	return limits, nil
}

func newQuotaSetCommand(t *target) *cobra.Command {
	var q remote.Quota
	var asJSON bool
	cmd := &cobra.Command{
		Use: "set KEY=VALUE...", Short: "Set limits, each for one second on one broker", Args: some("limit, as KEY=VALUE"),
		Long:              "Set limits, each for one second on one broker. The keys are\n  " + strings.Join(quotaKeys, "\n  "),
		Example:           "  penstock quota set --user ann producer_byte_rate=10MiB\n  penstock quota set --default-ip connection_creation_rate=50",
		ValidArgsFunction: cobra.FixedCompletions(quotaKeys, cobra.ShellCompDirectiveNoFileComp|cobra.ShellCompDirectiveNoSpace),
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		if q.Entity, err = entityOf(cmd, true); err == nil {
			q.Limits, err = parseLimits(args)
		}
		return err
	}
	cmd.RunE = t.administer("alter-configs", func(ctx context.Context, o *remote.Operator, _ []string) error {
		if err := tell(ctx, t, func(ctx context.Context) error { return o.AlterQuota(ctx, q, false) }); err != nil {
			return err
		}
		return report(cmd, asJSON, q, table{{fmt.Sprintf("Set %s for %v.", counted(len(q.Limits), "limit"), q.Entity)}})
	})
	addEntityFlags(cmd)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func newQuotaListCommand(t *target) *cobra.Command {
	var entity remote.Entity
	var asJSON bool
	cmd := &cobra.Command{Use: "list", Short: "List the limits", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		entity, err = entityOf(cmd, false)
		return err
	}
	cmd.RunE = t.administer("describe-configs", func(ctx context.Context, o *remote.Operator, _ []string) error {
		quotas, err := ask(ctx, t, o.Quotas)
		if err != nil {
			return err
		}
		quotas = slices.DeleteFunc(quotas, func(q remote.Quota) bool { return !q.Entity.Includes(entity) })
		text := table{{"FOR", "LIMIT", "VALUE"}}
		for _, q := range quotas {
			for _, key := range slices.Sorted(maps.Keys(q.Limits)) {
				text.add(q.Entity, key, strconv.FormatFloat(q.Limits[key], 'f', -1, 64))
			}
		}
		return report(cmd, asJSON, quotas, text)
	})
	addEntityFlags(cmd)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func newQuotaRemoveCommand(t *target) *cobra.Command {
	q := remote.Quota{Limits: map[string]float64{}}
	var ifExists, asJSON bool
	cmd := &cobra.Command{
		Use: "remove [KEY]...", Short: "Remove some limits, or all of one user, client id or address", ValidArgs: quotaKeys,
		Example: "  penstock quota remove --user ann",
	}
	cmd.PreRunE = func(_ *cobra.Command, keys []string) (err error) {
		for _, key := range keys {
			if err := checkQuotaKey(key); err != nil {
				return err
			}
		}
		q.Entity, err = entityOf(cmd, true)
		return err
	}
	cmd.RunE = t.administer("alter-configs", func(ctx context.Context, o *remote.Operator, keys []string) error {
		quotas, err := ask(ctx, t, o.Quotas)
		maps.Copy(q.Limits, remote.LimitsOf(quotas, q.Entity))
		maps.DeleteFunc(q.Limits, func(key string, _ float64) bool { return !among(keys, key) })
		switch {
		case err != nil:
		case len(q.Limits) > 0:
			err = tell(ctx, t, func(ctx context.Context) error { return o.AlterQuota(ctx, q, true) })
		case !ifExists:
			err = fmt.Errorf("there is no such limit for %v; see %s, or add --if-exists", q.Entity, t.command("quota list"))
		}
		if err != nil {
			return err
		}
		return report(cmd, asJSON, q, table{{fmt.Sprintf("Removed %s for %v.", counted(len(q.Limits), "limit"), q.Entity)}})
	})
	addEntityFlags(cmd)
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such limit")
	addJSONFlag(cmd, &asJSON)
	return cmd
}
