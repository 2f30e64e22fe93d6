package cli

import "github.com/spf13/cobra"

// HostCommands returns the commands that are about this machine and this build, and need no broker.
func HostCommands() []*cobra.Command {
	return []*cobra.Command{newConfigCommand(), newDoctorCommand(), newVersionCommand()}
}
