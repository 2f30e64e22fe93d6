package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/server"
	"github.com/penstock-broker/penstock/netloop"
)

const maxReactors = 1024

func newServeCommand() *cobra.Command {
	var options server.Options
	var settings []string
	var nodeID int32
	var peers string
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a broker",
		Long:  "Run a broker until SIGTERM or SIGINT, which make it hand over to any other brokers, answer what is under way, sync and exit.",
		Example: "  penstock serve --data-dir /var/lib/penstock --set num.partitions=6\n" +
			"  penstock serve --node-id 1 --peers 1@127.0.0.1:9392,2@127.0.0.1:9393,3@127.0.0.1:9394",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if options.Settings, err = parseSettings(settings); err != nil {
				return err
			}
			if cmd.Flags().Changed("node-id") {
				if err := setNodeID(options.Settings, nodeID); err != nil {
					return err
				}
			}
			if cmd.Flags().Changed("peers") {
				if options.Settings["node.id"] == "" && options.Settings["broker.id"] == "" {
					return errors.New("--peers needs --node-id")
				}
				if options.Cluster.Voters, err = server.ParsePeers(peers); err != nil {
					return err
				}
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
	flags.StringVar((*string)(&options.IO), "io", string(netloop.IOAuto), "`auto|epoll|uring`, the kernel interface that reactors run on")
	flags.DurationVar(&options.BusyPoll, "busy-poll", 0, "spin for `TIME` after each event instead of sleeping, which trades CPU for latency")
	flags.Lookup("busy-poll").NoOptDefVal = "200us"
	flags.StringArrayVar(&settings, "set", nil, "a broker setting under Kafka's name, as `KEY=VALUE`; may be repeated")
	flags.Int32Var(&nodeID, "node-id", 1, "this broker's `ID`, the same as --set node.id=ID")
	flags.StringVar(&peers, "peers", "", "the cluster's voters, as `ID@HOST:PORT,...`; without it the broker runs alone")
	flags.StringVar(&options.Cluster.Listen, "cluster-listen", "", "`HOST:PORT` for other brokers; this broker's entry in --peers unless set")
	flags.StringVar(&options.Cluster.Advertise, "cluster-advertise", "", "`HOST:PORT` to tell other brokers, if not the one in --peers or listened on")
	flags.StringVar(&options.Cluster.CertFile, "cluster-cert", "", "PEM `FILE` with this broker's certificate, for mutual TLS between brokers")
	flags.StringVar(&options.Cluster.KeyFile, "cluster-key", "", "PEM `FILE` with the key of --cluster-cert")
	flags.StringVar(&options.Cluster.CAFile, "cluster-ca", "", "PEM `FILE` with the authority whose certificates are trusted as brokers")
	flags.BoolVar(&options.Cluster.Insecure, "cluster-insecure", false, "allow a cluster port without TLS beyond loopback")
	return cmd
}

func setNodeID(settings map[string]string, id int32) error {
	text := strconv.Itoa(int(id))
	if set, ok := settings["node.id"]; ok && strings.TrimSpace(set) != text {
		return fmt.Errorf("--node-id (%s) and node.id (%s) differ", text, set)
	}
	settings["node.id"] = text
	return nil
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
	if err := options.IO.Check(); err != nil {
		return fmt.Errorf("--io: %w", err)
	}
	if options.BusyPoll < 0 {
		return fmt.Errorf("--busy-poll is %v and cannot be negative", options.BusyPoll)
	}

	logger := slog.New(slog.NewTextHandler(os.Stderr, nil))
	if len(options.Cluster.Voters) > 0 {
		logger = logger.With("node", cmp.Or(options.Settings["node.id"], options.Settings["broker.id"]))
	}
	options.Logger = logger
	stopping, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	defer restoreSignals()
	running, err := server.Start(stopping, options)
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

	var failure error
	select {
	case <-stopping.Done():
	case failure = <-running.Cluster.Failed():
	}
	restoreSignals() // a second signal ends the process at once
	logger.Info("stopping")
	if err := cmp.Or(failure, running.Stop()); err != nil {
		return err
	}
	logger.Info("stopped")
	return nil
}
