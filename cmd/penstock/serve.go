package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/server"
	"github.com/penstock-broker/penstock/internal/startup"
)

func newServeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long: "Run a broker until SIGTERM or SIGINT, which make it hand over to any other brokers, answer what is under way, sync and exit.\n\n" +
			"Flags override variables, which override the file: --data-dir is also PENSTOCK_DATA_DIR and penstock.data.dir,\n" +
			"and --set num.partitions is also PENSTOCK_NUM_PARTITIONS and num.partitions.",
		Example: "  penstock serve --config server.properties\n" +
			"  penstock serve --data-dir /var/lib/penstock --set num.partitions=6\n" +
			"  penstock serve --node-id 1 --peers 1@127.0.0.1:9392,2@127.0.0.1:9393,3@127.0.0.1:9394",
		Args: cobra.NoArgs,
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
	logger.Info("ready", "kafka", running.KafkaAddr, "native", running.NativeAddrs, "admin", running.AdminAddr, "data", options.DataDir, "reactors", options.Reactors, "io", running.IO)
	tellSystemd(logger, "READY=1\nSTATUS=Serving")

	var failure error
	select {
	case <-stopping.Done():
	case failure = <-running.Cluster.Failed():
	}
	restoreSignals() // a second signal ends the process at once
	logger.Info("stopping")
	tellSystemd(logger, "STOPPING=1\nSTATUS=Finishing requests and syncing the logs")
	if err := cmp.Or(failure, running.Stop()); err != nil {
		return err
	}
	logger.Info("stopped")
	return nil
}
