// Command penstock is the Penstock message broker.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli"
)

func main() { os.Exit(cli.Execute(newRootCommand())) }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{Use: "penstock", Short: "Penstock is a fast message broker that speaks Kafka's protocol", Version: cli.Version()}
	root.AddCommand(newServeCommand(), newProfileCommand())
	root.AddCommand(cli.Commands()...)
	root.AddCommand(cli.HostCommands()...)
	return root
}
