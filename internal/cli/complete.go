package cli

import (
	"context"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"
)

// completionTimeout keeps the Tab key from hanging on a broker that does not answer.
const completionTimeout = 2 * time.Second

func completeFlag(cmd *cobra.Command, flag string, choices ...string) {
	// This fails only for a flag that does not exist.
	_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp))
}

// completing offers the names that list finds in the cluster, and none if that fails.
func (t *target) completing(list func(context.Context) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		t.timeout, t.security.silent = completionTimeout, true
		if t.connect(cmd) != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer t.cluster.Close()
		names := slices.DeleteFunc(list(cmd.Context()), func(name string) bool {
			return !strings.HasPrefix(name, typed) || slices.Contains(args, name) || !shellSafe(name)
		})
		slices.Sort(names)
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// shellSafe keeps out names that a shell would expand. Any client can name a group.
func shellSafe(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/@+", r)
	})
}

// firstOnly is complete for a command that takes one argument.
func firstOnly(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

func (t *target) topicNames(ctx context.Context) (names []string) {
	topics, _ := ask(ctx, t, t.cluster.Topics)
	for _, topic := range topics {
		if !topic.Internal {
			names = append(names, topic.Name)
		}
	}
	return names
}

func (t *target) groupNames(ctx context.Context) (names []string) {
	groups, _ := ask(ctx, t, t.cluster.Groups)
	for _, group := range groups {
		names = append(names, group.ID)
	}
	return names
}
