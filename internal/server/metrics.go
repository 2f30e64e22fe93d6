package server

import (
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/kafkaapi"
	"github.com/penstock-broker/penstock/internal/metrics"
	"github.com/penstock-broker/penstock/internal/metrics/tally"
	"github.com/penstock-broker/penstock/internal/nativeapi"
	"github.com/penstock-broker/penstock/netloop"
)

func (s *Server) newMetrics(traffic *metrics.Traffic, core *broker.Broker, engine *netloop.Engine, kafka *kafkaapi.Server, native *nativeapi.Server) prometheus.Gatherer {
	syncs := &tally.Histogram{}
	core.ObserveSyncs(syncs.Observe)
	return metrics.NewRegistry(metrics.Sources{
		Traffic: traffic, Connections: engine.Connections, Loops: tally.ReadEngine(engine).Loops,
		Budgets: func() []tally.Budget {
			coordinators := []tally.Budget{core.Groups.Budget(), core.Transactions.Budget()}
			return slices.Concat(tally.ReadEngine(engine).Budgets, kafka.Budgets(), native.Budgets(), coordinators)
		},
		Partitions: core.Partitions, Disk: core.Disk, Syncs: syncs,
		Groups: core.Groups.Stats, Transactions: core.Transactions.Stats, HighWatermarks: core.HighWatermarks,
		NodeID: core.Settings.NodeID, Image: core.Cluster.Image, IsController: core.Cluster.IsController,
		Replication: func() metrics.Replication { return metrics.Replication(core.ReplicationStats()) },
		Access:      func() metrics.Access { return metrics.Access(core.AccessStats()) }, Certificates: s.expiries,
	})
}

func (s *Server) expiries() map[string]time.Time {
	all := map[string]time.Time{}
	for port, source := range s.certificates {
		all[port] = source.Expiry()
	}
	return all
}
