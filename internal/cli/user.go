package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli/remote"
	"github.com/penstock-broker/penstock/internal/clientsec"
)

// The iterations that Kafka accepts.
const (
	minIterations = 4096
	maxIterations = 16384
)

var scramMechanisms = []string{clientsec.ScramSHA256, clientsec.ScramSHA512}

func newUserCommand() *cobra.Command {
	t := &target{}
	cmd := &cobra.Command{Use: "user", Short: "Add, list and delete users, and change their passwords"}
	t.addFlags(cmd)
	cmd.AddCommand(newUserAddCommand(t), newUserPasswordCommand(t), newUserListCommand(t), newUserDeleteCommand(t))
	return cmd
}

// oneUser does not repeat an extra argument, which is likely to be the password.
var oneUser = cobra.MatchAll(some("user"), func(_ *cobra.Command, args []string) error {
	if len(args) > 1 {
		return errors.New("give only the user's name, since other programs can see a command line")
	}
	return nil
})

// findUser returns nil for a user that does not exist.
func (t *target) findUser(ctx context.Context, o *remote.Operator, name string) (*remote.User, error) {
	users, err := ask(ctx, t, func(ctx context.Context) ([]remote.User, error) { return o.Users(ctx, name) })
	if err != nil || len(users) == 0 {
		return nil, err
	}
	return &users[0], nil
}

func addNewPasswordFlag(cmd *cobra.Command) {
	cmd.Flags().String("password-file", "", "read the new password from `FILE` (default $PENSTOCK_NEW_PASSWORD, or a prompt)")
}

func (t *target) setPassword(ctx context.Context, o *remote.Operator, user remote.User) error {
	password, err := passwordSource{
		flag: "password-file", file: t.cmd.Flag("password-file").Value.String(), variable: "PENSTOCK_NEW_PASSWORD",
		prompts: []string{"New password for " + user.Name + ": ", "The same again: "},
	}.read(t.cmd)
	if err != nil {
		return err
	}
	return tell(ctx, t, func(ctx context.Context) error { return o.SetPassword(ctx, user, password) })
}

func newUserAddCommand(t *target) *cobra.Command {
	var user remote.User
	var only string
	var iterations int32
	var ifNotExists, asJSON bool
	cmd := &cobra.Command{
		Use: "add USER", Short: "Add a user", Args: oneUser, ValidArgsFunction: cobra.NoFileCompletions,
		Example: "  penstock user add ann --sasl-user admin",
	}
	cmd.PreRunE = func(_ *cobra.Command, args []string) error {
		for _, mechanism := range scramMechanisms {
			if only == "" || strings.EqualFold(only, mechanism) {
				user.Credentials = append(user.Credentials, remote.Credential{Mechanism: mechanism, Iterations: iterations})
			}
		}
		switch user.Name = args[0]; {
		case len(user.Credentials) == 0:
			return usagef("--mechanism is %q and must be %s; PLAIN checks either hash", only, strings.Join(scramMechanisms, " or "))
		case iterations < minIterations || iterations > maxIterations:
			return usagef("--iterations must be from %d to %d", minIterations, maxIterations)
		}
		return nil
	}
	cmd.RunE = t.administer("alter", func(ctx context.Context, o *remote.Operator, _ []string) error {
		existing, err := t.findUser(ctx, o, user.Name)
		line := "Added user " + user.Name + "."
		switch {
		case err != nil:
		case existing == nil:
			err = t.setPassword(ctx, o, user)
		case ifNotExists:
			line = "User " + user.Name + " already exists."
		default:
			err = fmt.Errorf("user %s already exists; use %s, or add --if-not-exists", user.Name, t.command("user set-password "+user.Name))
		}
		if err != nil {
			return err
		}
		return report(cmd, asJSON, map[string]any{"name": user.Name, "created": existing == nil}, table{{line}})
	})
	addNewPasswordFlag(cmd)
	cmd.Flags().StringVar(&only, "mechanism", "", "store a hash only for `SCRAM-SHA-256|SCRAM-SHA-512` (default both)")
	cmd.Flags().Int32Var(&iterations, "iterations", minIterations, "`N` rounds of hashing")
	cmd.Flags().BoolVar(&ifNotExists, "if-not-exists", false, "succeed, and change nothing, if the user exists")
	completeFlag(cmd, "mechanism", scramMechanisms...)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func newUserPasswordCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "set-password USER", Short: "Change a user's password", Args: oneUser, SuggestFor: []string{"passwd", "password"},
		ValidArgsFunction: firstOnly(t.completing(t.userNames)),
	}
	cmd.RunE = t.administer("alter", func(ctx context.Context, o *remote.Operator, args []string) error {
		user, err := t.findUser(ctx, o, args[0])
		if err != nil {
			return err
		}
		if user == nil {
			return fmt.Errorf("user %s does not exist; see %s", args[0], t.command("user list"))
		}
		if err := t.setPassword(ctx, o, *user); err != nil {
			return err
		}
		return report(cmd, asJSON, user, table{{"Changed the password of " + user.Name + "."}})
	})
	addNewPasswordFlag(cmd)
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func newUserListCommand(t *target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{Use: "list", Short: "List the users", Args: cobra.NoArgs, ValidArgsFunction: cobra.NoFileCompletions}
	cmd.RunE = t.administer("describe", func(ctx context.Context, o *remote.Operator, _ []string) error {
		users, err := ask(ctx, t, func(ctx context.Context) ([]remote.User, error) { return o.Users(ctx) })
		if err != nil {
			return err
		}
		text := table{{"USER", "MECHANISMS", "ITERATIONS"}}
		for _, user := range users {
			var mechanisms []string
			var iterations []int32
			for _, c := range user.Credentials {
				mechanisms, iterations = append(mechanisms, c.Mechanism), append(iterations, c.Iterations)
			}
			text.add(user.Name, strings.Join(mechanisms, ","), slices.Compact(iterations))
		}
		return report(cmd, asJSON, users, text)
	})
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func newUserDeleteCommand(t *target) *cobra.Command {
	var ifExists, asJSON bool
	cmd := &cobra.Command{
		Use: "delete USER", Short: "Delete a user's password; its ACLs and quotas stay", Args: oneUser,
		ValidArgsFunction: firstOnly(t.completing(t.userNames)),
	}
	cmd.RunE = t.administer("alter", func(ctx context.Context, o *remote.Operator, args []string) error {
		user, err := t.findUser(ctx, o, args[0])
		line := "Deleted user " + args[0] + "."
		switch {
		case err != nil:
		case user != nil:
			err = tell(ctx, t, func(ctx context.Context) error { return o.DeleteUser(ctx, *user) })
		case ifExists:
			line = "User " + args[0] + " does not exist."
		default:
			err = fmt.Errorf("user %s does not exist; see %s, or add --if-exists", args[0], t.command("user list"))
		}
		if err != nil {
			return err
		}
		return report(cmd, asJSON, map[string]any{"name": args[0], "deleted": user != nil}, table{{line}})
	})
	cmd.Flags().BoolVar(&ifExists, "if-exists", false, "succeed if the user does not exist")
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func (t *target) userNames(ctx context.Context) (names []string) {
	o, err := ask(ctx, t, t.cluster.Operator)
	if err != nil || tell(ctx, t, o.Pin) != nil {
		return nil
	}
	users, _ := ask(ctx, t, func(ctx context.Context) ([]remote.User, error) { return o.Users(ctx) })
	for _, user := range users {
		names = append(names, user.Name)
	}
	return names
}
