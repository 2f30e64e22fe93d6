package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/server"
)

const maxReactors = 1024

func newServeCommand() *cobra.Command {
	var options server.Options
	var settings []string
	cmd := &cobra.Command{
		Use:     "serve",
		Short:   "Run a broker",
		Long:    "Run a broker until SIGTERM or SIGINT, which make it answer what is under way, sync and exit.",
		Example: "  penstock serve --data-dir /var/lib/penstock --set num.partitions=6",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Settings, err = parseSettings(settings); err != nil {
				return err
			}
			return serve(cmd.Context(), options)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&options.DataDir, "data-dir", "./data", "`DIR` that holds the logs and metadata")
	flags.StringVar(&options.KafkaListen, "kafka-listen", "127.0.0.1:9092", "`HOST:PORT` for Kafka clients")
	flags.StringArrayVar(&options.NativeListen, "native-listen", []string{"127.0.0.1:9192"}, "`HOST:PORT` or unix:PATH for native clients; may be repeated, or empty for none")
	flags.StringVar(&options.NativeAdvertise, "native-advertise", "", "`HOST:PORT` to tell native clients, if not the one listened on")
	flags.StringVar(&options.AdminListen, "admin-listen", "127.0.0.1:9292", "`HOST:PORT` for /health, /ready and /metrics")
	flags.IntVar(&options.Reactors, "reactors", usableCores(), "`N` event loops; one for each usable core unless set")
	flags.DurationVar(&options.BusyPoll, "busy-poll", 0, "spin for `TIME` after each event instead of sleeping, which trades CPU for latency")
	flags.Lookup("busy-poll").NoOptDefVal = "200us"
	flags.StringArrayVar(&settings, "set", nil, "a broker setting under Kafka's name, as `KEY=VALUE`; may be repeated")
	return cmd
}

func parseSettings(pairs []string) (map[string]string, error) {
	settings := map[string]string{}
	for _, pair := range pairs {
		key, value, found := strings.Cut(pair, "=")
		if key = strings.TrimSpace(key); !found || key == "" {
			return nil, fmt.Errorf("--set %q is not KEY=VALUE", pair)
		}
		settings[key] = value
	}
	return settings, nil
}

func serve(ctx context.Context, options server.Options) error {
	if options.Reactors < 1 || options.Reactors > maxReactors {
		return fmt.Errorf("--reactors is %d and must be from 1 to %d", options.Reactors, maxReactors)
	}
	if options.BusyPoll < 0 {
		return fmt.Errorf("--busy-poll is %v and cannot be negative", options.BusyPoll)
	}

	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	options.Logger = logger
	stopping, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer restoreSignals()
	running, err := server.Start(stopping, options)
	if err != nil {
		return err
	}
	logger.Info("ready", "kafka", running.KafkaAddr, "native", running.NativeAddrs, "admin", running.AdminAddr, "data", options.DataDir, "reactors", options.Reactors)

	<-stopping.Done()
	restoreSignals() // a second signal ends the process at once
	logger.Info("stopping")
	if err := running.Stop(); err != nil {
		return err
	}
	logger.Info("stopped")
	return nil
}
