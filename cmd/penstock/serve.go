package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/cli"
	"github.com/penstock-broker/penstock/internal/server"
	"github.com/penstock-broker/penstock/internal/startup"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: "Run a broker until SIGTERM or SIGINT, which make it hand over to any other brokers, answer what is under way, sync and exit.\n" +
			"SIGHUP makes it read its certificates again.\n\n" +
			"Flags override variables, which override the file: --data-dir is also PENSTOCK_DATA_DIR and penstock.data.dir,\n" +
			"and --set num.partitions is also PENSTOCK_NUM_PARTITIONS and num.partitions.",
		Example: "  penstock serve --config server.properties\n" +
			"  penstock serve --data-dir /var/lib/penstock --set num.partitions=6\n" +
			"  penstock serve --node-id 1 --peers 1@127.0.0.1:9392,2@127.0.0.1:9393,3@127.0.0.1:9394",
		Args: cli.NoStrayWords,
	}
	flags := startup.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plan := flags.Load(os.Environ())
		if err := plan.Err(); err != nil {
			return err
		}
		return serve(cmd.Context(), plan)
	}
	return cmd
}

func serve(ctx context.Context, plan *startup.Plan) error {
	options := plan.Options
	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if len(options.Cluster.Voters) > 0 {
		logger = logger.With("node", plan.Settings.NodeID)
	}
	for _, notice := range plan.Notices {
		logger.Warn("configuration", "notice", notice.String())
	}
	options.Logger = logger
	stopping, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer restoreSignals()
	hangUps := make(chan os.Signal, 1)
	signal.Notify(hangUps, syscall.SIGHUP) // for good, so that one cannot cut a stop short
	endStart := reportStarting(logger, len(options.Cluster.Voters) > 0, startReportInterval)
	running, err := server.Start(stopping, options)
	endStart()
	if err != nil && stopping.Err() != nil && (errors.Is(err, context.Canceled) || errors.Is(err, context.Cause(stopping))) {
		logger.Info("stopped")
		return nil
	} else if err != nil {
		return err
	}
	if running.ClusterAddr != nil {
		logger.Info("in a cluster", "cluster", running.Cluster.Image().ClusterID, "listen", running.ClusterAddr)
	}
	logger.Info("ready", "kafka", listed(running.Ports, server.KafkaPort), "native", listed(running.Ports, server.NativePort), "admin", running.AdminAddr,
		"data", options.DataDir, "reactors", options.Reactors, "io", running.IO)
	tellSystemd(logger, "READY=1\nSTATUS=Serving")

	failure := awaitStop(stopping, running, hangUps, logger)
	restoreSignals() // a second signal ends the process at once
	logger.Info("stopping")
	tellSystemd(logger, "STOPPING=1\nSTATUS=Finishing requests and syncing the logs")
	if err := cmp.Or(failure, running.Stop()); err != nil {
		return err
	}
	logger.Info("stopped")
	return nil
}

func listed(ports []server.Port, kind server.PortKind) string {
	var all []string
	for _, port := range ports {
		if port.Kind == kind {
			all = append(all, port.String())
		}
	}
	return strings.Join(all, ",")
}

// awaitStop returns nil if the broker was told to stop.
func awaitStop(stopping context.Context, running *server.Server, hangUps <-chan os.Signal, logger *slog.Logger) error {
	for {
		select {
		case <-stopping.Done():
			return nil
		case failure := <-running.Cluster.Failed():
			return failure
		case <-hangUps:
			logger.Info("reloading certificates; other settings are read only at start")
			_ = running.ReloadCertificates() // each store logs its outcome
		}
	}
}
