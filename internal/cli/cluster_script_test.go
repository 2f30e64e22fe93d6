package cli_test

import (
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/server"
)

type clusterKey struct{}

// These scripts get three brokers, which they start themselves.
func TestClusterScripts(t *testing.T) {
	runScripts(t, "testdata/cluster", func(t testing.TB, env *testscript.Env) []*brokertest.Broker {
		c := brokertest.NewCluster(t, 3, map[string]string{
			"offsets.topic.num.partitions": "1", "transaction.state.log.num.partitions": "1", "group.initial.rebalance.delay.ms": "0",
		})
		env.Values[clusterKey{}] = c
		return c.Brokers
	})
}

// cluster start|start-alone|add|stop ID. With start-alone the first broker is a lone one, until the next start.
func controlCluster(ts *testscript.TestScript, _ bool, args []string) {
	c := ts.Value(clusterKey{}).(*brokertest.Cluster)
	switch first := c.Broker(1); args[0] {
	case "start-alone":
		member := first.Options.Cluster
		first.Options.Cluster = server.ClusterOptions{}
		first.Restart()
		first.Options.Cluster = member
	case "start":
		if len(c.Running()) == 1 {
			first.Stop()
		}
		c.Start()
	case "add":
		c.Add(nil)
	case "stop":
		id, err := strconv.ParseInt(args[1], 10, 32)
		ts.Check(err)
		c.Broker(int32(id)).Stop()
	default:
		ts.Fatalf("unknown action %s", args[0])
	}
}
