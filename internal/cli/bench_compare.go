package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/bench/study"
)

func newBenchCompareCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "compare A.json B.json", Short: "Give the ratios of two benchmarks' figures, with their spread",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("give two files from 'penstock bench --json'")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			var reports [2]*study.Report
			var text table
			for i, path := range args {
				var err error
				if reports[i], err = readBenchReport(path); err != nil {
					return err
				}
				text.add(fmt.Sprintf("%c is %s: %s", 'A'+i, path, reports[i].Heading()[0]))
			}
			comparison, err := study.Compare(reports[0], reports[1])
			if err != nil {
				return err
			}
			text.add()
			return reportWithWarnings(cmd, asJSON, comparison, append(text, cellsOf(comparison.Table())...), comparison.Warnings)
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func readBenchReport(path string) (*study.Report, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	result, err := study.Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return result, nil
}
