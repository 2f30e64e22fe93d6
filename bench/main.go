// Command bench measures Penstock beside Apache Kafka and a bare server. docs/performance.md gives the method.
//
// A section (sections.go) is a table of scenarios that the same contenders run. A scenario (scenarios.go) makes one
// run of one contender (contender.go), and the runner (runner.go) decides who runs when.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/penstock-broker/penstock/internal/bench/report"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Args[1:])
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string) error {
	if len(args) == 1 && args[0] == bareCommand {
		return serveBare(ctx)
	}
	o, err := parseOptions(args)
	if err != nil {
		return err
	}
	chosen, err := choose(sections(), o)
	if err != nil {
		return err
	}
	if o.docPath != "" {
		// Minutes of measuring should not end at a missing marker.
		if _, err := rewrittenDoc(o.docPath, outlines(chosen)); err != nil {
			return err
		}
	}
	results, err := measure(ctx, chosen, o)
	if err != nil {
		o.docPath = "" // what was measured before the failure is still shown, but not published
	}
	return errors.Join(err, publish(results, chosen, o))
}

func outlines(chosen []section) []report.Section {
	empty := make([]report.Section, len(chosen))
	for i, s := range chosen {
		empty[i].Name = s.name
	}
	return empty
}

func publish(results []report.Section, chosen []section, o *options) error {
	var err error
	for _, result := range results {
		err = errors.Join(err, result.WriteText(os.Stdout))
	}
	if o.jsonPath != "" && len(results) > 0 {
		err = errors.Join(err, writeJSON(o.jsonPath, results))
	}
	if o.docPath == "" {
		return err
	}
	document, docErr := rewrittenDoc(o.docPath, results)
	if docErr == nil {
		docErr = os.WriteFile(o.docPath, []byte(document), 0o644)
	}
	for i, s := range chosen {
		if s.chart != nil {
			path := strings.TrimSuffix(o.docPath, ".md") + "-" + s.name + ".svg"
			docErr = errors.Join(docErr, os.WriteFile(path, []byte(s.chart(&results[i])), 0o644))
		}
	}
	return errors.Join(err, docErr)
}

func writeJSON(path string, results []report.Section) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(report.WriteJSON(file, results), file.Close())
}

func rewrittenDoc(path string, results []report.Section) (string, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	document := string(text)
	for _, result := range results {
		if document, err = result.Rewrite(document); err != nil {
			return "", fmt.Errorf("%s: %w", path, err)
		}
	}
	return document, nil
}
