// Command kafka starts a throwaway Apache Kafka, runs a command with
// PENSTOCK_TEST_KAFKA set to its addresses, and stops it:
//
//	go run ./tools/kafka [-brokers N] [-set key=value]... -- go test -count=1 ./internal/kafkaapi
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

	"github.com/penstock-broker/penstock/internal/harness"
)

func main() {
	settings := map[string]string{}
	flag.Func("set", "a broker setting, as `key=value`; may be repeated", func(setting string) error {
		key, value, ok := strings.Cut(setting, "=")
		if !ok {
			return errors.New("want key=value")
		}
		settings[key] = value
		return nil
	})
	brokers := flag.Int("brokers", 1, "how many nodes to start")
	flag.Parse()
	if flag.NArg() == 0 || *brokers < 1 {
		fmt.Fprintln(os.Stderr, "usage: kafka [-brokers N] [-set key=value]... -- COMMAND [ARGUMENT]...")
		os.Exit(2)
	}
	if err := run(*brokers, settings, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "kafka:", err)
		os.Exit(1)
	}
}

func run(brokers int, settings map[string]string, argv []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	dir, err := os.MkdirTemp("", "penstock-kafka-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	kafka, err := harness.StartKafkaCluster(ctx, harness.KafkaOptions{DataDir: dir, Settings: settings}.Nodes(brokers))
	if err != nil {
		return err
	}
	defer kafka.Kill()

	cmd := harness.Command(argv...)
	cmd.Env = append(os.Environ(), "PENSTOCK_TEST_KAFKA="+strings.Join(kafka.KafkaAddrs(), ","))
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	child, err := harness.StartChild(cmd)
	if err != nil {
		return err
	}
	state, err := child.Wait(ctx)
	if err == nil && !state.Success() {
		err = fmt.Errorf("%s: %s", argv[0], state)
	}
	return err
}
