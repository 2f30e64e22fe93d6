package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/doctor"
	"github.com/penstock-broker/penstock/internal/startup"
)

type doctorJSON struct {
	Findings []doctor.Finding `json:"findings"`
}

func newDoctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine suits a broker, and say how to fix what does not",
		Long: "Take serve's flags, variables and file, and check the kernel, the limits, the disk, the ports, the advertised\n" +
			"addresses and the certificates. Run it as the broker's user, before a start or beside a running broker.\n" +
			"It changes nothing. The exit status is 1 if there is a failure.",
		Example: "  sudo -u penstock penstock doctor --config /etc/penstock/server.properties",
		Args:    cobra.NoArgs,
	}
	var asJSON, strict bool
	addJSONFlag(cmd, &asJSON)
	cmd.Flags().BoolVar(&strict, "strict", false, "also exit with 1 if there is a warning")
	flags := startup.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		findings := doctor.Examine(cmd.Context(), flags.Load(os.Environ()))
		var text table
		counts := map[doctor.Status]int{}
		for _, finding := range findings {
			counts[finding.Status]++
			if text.add(finding.Status, finding.Check, finding.Message); finding.Fix != "" {
				text.add(" ", " ", "fix: "+finding.Fix)
			}
		}
		if err := report(cmd, asJSON, doctorJSON{findings}, text); err != nil {
			return err
		}
		if failures, warnings := counts[doctor.Failure], counts[doctor.Warning]; failures > 0 || strict && warnings > 0 {
			return errors.New("found " + counted(failures, "failure") + " and " + counted(warnings, "warning"))
		}
		return nil
	}
	return cmd
}
