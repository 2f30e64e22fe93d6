package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
)

func newACLCommand() *cobra.Command {
	t := &target{}
	cmd := &cobra.Command{Use: "acl", Short: "Add, list and remove the rules of who may do what"}
	t.addFlags(cmd)
	cmd.AddCommand(newACLAddCommand(t), newACLListCommand(t), newACLRemoveCommand(t))
	return cmd
}

func newACLAddCommand(t *target) *cobra.Command {
	var flags aclFlags
	var rules []remote.ACL
	var asJSON bool
	cmd := &cobra.Command{
		Use: "add", Short: "Add rules", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  penstock acl add --user ann --producer --topic orders\n  penstock acl add --user bob --consumer --topic orders --group billing\n" +
			"  penstock acl add --user '*' --deny --operation delete --topic audit. --prefixed",
	}
	cmd.PreRunE = func(*cobra.Command, []string) (err error) {
		if err = cmp.Or(flags.check(), flags.checkEffect()); err == nil {
			rules, err = flags.rules()
		}
		return err
	}
	cmd.RunE = t.administer("alter", func(ctx context.Context, o *remote.Operator, _ []string) error {
		if err := tell(ctx, t, func(ctx context.Context) error { return o.AddACLs(ctx, rules) }); err != nil {
			return err
		}
		return reportACLs(cmd, asJSON, rules, "Added "+counted(len(rules), "rule")+".")
	})
	flags.addTo(cmd, true)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func newACLListCommand(t *target) *cobra.Command {
	var flags aclFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use: "list", Short: "List the rules, or those that bear on a user or a resource", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  penstock acl list --user ann --topic orders",
		PreRunE: func(*cobra.Command, []string) error { return flags.check() },
	}
	cmd.RunE = t.administer("describe", func(ctx context.Context, o *remote.Operator, _ []string) error {
		rules, err := ask(ctx, t, o.ACLs)
		if err != nil {
			return err
		}
		return reportACLs(cmd, asJSON, slices.DeleteFunc(rules, func(rule remote.ACL) bool { return !flags.picks(rule, true) }), "")
	})
	flags.addTo(cmd, false)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func newACLRemoveCommand(t *target) *cobra.Command {
	var flags aclFlags
	var spelled []remote.ACL
	var all, ifExists, asJSON bool
	cmd := &cobra.Command{
		Use: "remove", Short: "Remove the rules that the same flags would add", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  penstock acl remove --user ann --producer --topic orders\n  penstock acl remove --user bob --all",
	}
	cmd.PreRunE = exclusive(func(*cobra.Command, []string) (err error) {
		switch err = flags.check(); {
		case err == nil && !all:
			spelled, err = flags.rules()
		case err == nil && len(flags.principals)+len(flags.resources) == 0:
			err = usagef("--all needs a user or a resource")
		}
		return err
	}, [2]string{"all", "producer"}, [2]string{"all", "consumer"})
	cmd.RunE = t.administer("alter", func(ctx context.Context, o *remote.Operator, _ []string) error {
		rules, err := ask(ctx, t, o.ACLs)
		rules = slices.DeleteFunc(rules, func(rule remote.ACL) bool {
			return !slices.Contains(spelled, rule) && (!all || !flags.picks(rule, false))
		})
		switch {
		case err != nil:
		case len(rules) > 0:
			err = tell(ctx, t, func(ctx context.Context) error { return o.RemoveACLs(ctx, rules) })
		case !ifExists:
			err = fmt.Errorf("there is no such rule; see %s, or add --if-exists", t.command("acl list"))
		}
		if err != nil {
			return err
		}
		return reportACLs(cmd, asJSON, rules, "Removed "+counted(len(rules), "rule")+".")
	})
	flags.addTo(cmd, true)
	cmd.Flags().BoolVar(&all, "all", false, "remove every rule that fits the flags that are given")
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if there is no such rule")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func reportACLs(cmd *cobra.Command, asJSON bool, rules []remote.ACL, heading string) error {
	var text table
	if heading != "" {
		text.add(heading)
	}
	if heading == "" || len(rules) > 0 {
		text.add("PRINCIPAL", "HOST", "PERMISSION", "OPERATION", "RESOURCE", "NAME", "PATTERN")
	}
	for _, r := range rules {
		text.add(r.Principal, r.Host, spell(r.Permission), spell(r.Operation), spell(r.ResourceType), r.Name, spell(r.Pattern))
	}
	return report(cmd, asJSON, append([]remote.ACL{}, rules...), text)
}
