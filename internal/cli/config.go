package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/startup"
)

type configJSON struct {
	Values  []valueJSON  `json:"values"`
	Notices []remarkJSON `json:"notices"`
	Faults  []remarkJSON `json:"faults"`
}

type valueJSON struct {
	Name    string  `json:"name"`
	Value   *string `json:"value"`
	Ignored bool    `json:"ignored"`
	Hidden  bool    `json:"hidden"`
	Source  string  `json:"source"`
	Where   string  `json:"where"`
	Via     string  `json:"via"`
}

type remarkJSON struct {
	Where   string `json:"where"`
	Message string `json:"message"`
}

func newConfigCommand() *cobra.Command {
	check := &cobra.Command{
		Use:   "check",
		Short: "Print each value that serve would use, and where it comes from",
		Long: "Take serve's flags, variables and file, and print each effective value and its source, or else every fault.\n" +
			"It opens no port, leaves the data directory alone, and prints no secret.",
		Example: "  penstock config check --config server.properties",
		Args:    NoStrayWords,
	}
	var asJSON bool
	addJSONFlag(check, &asJSON)
	flags := startup.AddFlags(check.Flags())
	check.RunE = func(cmd *cobra.Command, _ []string) error { return checkConfig(cmd, flags.Load(os.Environ()), asJSON) }

	cmd := &cobra.Command{Use: "config", Short: "Check a broker's configuration"}
	cmd.AddCommand(check)
	return cmd
}

func checkConfig(cmd *cobra.Command, plan *startup.Plan, asJSON bool) error {
	result := configJSON{Values: []valueJSON{}, Notices: remarksJSON(plan.Notices), Faults: remarksJSON(plan.Faults)}
	var text table
	if len(plan.Values) > 0 {
		text.add("SETTING", "VALUE", "SOURCE")
	}
	for _, v := range plan.Values {
		result.Values = append(result.Values, valueJSON{v.Name, v.Text, v.Ignored, v.Hidden, v.Kind.String(), v.Where, v.Via})
		value, source := "", v.Where
		switch {
		case v.Ignored:
			value = "(ignored)"
		case v.Hidden:
			value = "(hidden)"
		case v.Text != nil:
			value = *v.Text
		}
		if v.Kind == startup.Default {
			source = v.Kind.String()
		} else if v.Via != "" {
			source += " (" + v.Via + ")"
		}
		text.add(v.Name, value, source)
	}
	if err := report(cmd, asJSON, result, text); err != nil {
		return err
	}
	if !asJSON {
		for _, notice := range plan.Notices {
			notify(cmd, "notice: %v", notice)
		}
		for _, fault := range plan.Faults {
			notify(cmd, "%v", fault)
		}
	}
	if len(plan.Faults) > 0 {
		return fmt.Errorf("the configuration has %s", counted(len(plan.Faults), "fault"))
	}
	return nil
}

func remarksJSON(remarks []startup.Remark) []remarkJSON {
	all := []remarkJSON{}
	for _, r := range remarks {
		all = append(all, remarkJSON{r.Where, r.Text})
	}
	return all
}

// NoStrayWords is cobra.NoArgs for the commands that take --set. It does not repeat the word, which may be a password.
func NoStrayWords(_ *cobra.Command, args []string) error {
	if len(args) > 0 {
		return errors.New("a word belongs to no flag; give a file with --config, and put --set KEY=VALUE in quotes if it has spaces")
	}
	return nil
}
