//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

// detection is how long the brokers take to give up on one of theirs.
const detection = 1500 * time.Millisecond

var settings = map[string]string{
	"broker.session.timeout.ms":               millis(detection),
	"replica.lag.time.max.ms":                 millis(detection),
	"broker.heartbeat.interval.ms":            millis(detection / 10),
	"controller.quorum.fetch.timeout.ms":      millis(detection / 3),
	"leader.imbalance.check.interval.seconds": "2",
	"min.insync.replicas":                     "2",
	"default.replication.factor":              "3",
	"log.segment.bytes":                       "1048576",

	"offsets.topic.num.partitions":         "3",
	"transaction.state.log.num.partitions": "3",

	"group.initial.rebalance.delay.ms":         "0",
	"group.min.session.timeout.ms":             "1000",
	"group.consumer.session.timeout.ms":        millis(2 * clientTimeout),
	"group.consumer.min.session.timeout.ms":    "1000",
	"group.consumer.heartbeat.interval.ms":     "250",
	"group.consumer.min.heartbeat.interval.ms": "250",
}

func millis(d time.Duration) string { return fmt.Sprint(d.Milliseconds()) }

// A cluster is brokers on a network, and the journal of what was done to them.
type cluster struct {
	t       *testing.T
	brokers harness.Cluster
	network *network
	random  *rand.Rand
	down    map[int32]bool // ended on purpose
	journal []string
}

func startCluster(t *testing.T, seed uint64) *cluster {
	t.Helper()
	c := &cluster{t: t, network: newNetwork(t, *brokerCount), random: rand.New(rand.NewPCG(seed, 0)), down: map[int32]bool{}}
	dir := scratch(t)

	nodes := harness.PenstockOptions{Binary: *binary, DataDir: dir, Settings: settings, Args: []string{"--cluster-insecure"}}.Nodes(*brokerCount)
	for i := range nodes {
		o, host := &nodes[i], int32(i+1)
		o.KafkaAddr, o.NativeAddr = c.network.addr(host, kafkaPort), c.network.addr(host, nativePort)
		o.AdminAddr, o.ClusterAddr = c.network.addr(host, adminPort), c.network.addr(host, clusterPort)
		o.Wrapper = c.network.enter(host)
	}
	var err error
	c.brokers, err = harness.StartPenstockCluster(t.Context(), nodes)
	fixture.Must(t, "start the cluster", err)
	t.Cleanup(func() {
		if t.Failed() && *keepDir != "" {
			c.keepEvidence(dir)
		}
		c.brokers.Kill()
	})
	return c
}

// note stamps its line as the brokers do theirs, so that the logs can be merged.
func (c *cluster) note(format string, args ...any) {
	c.t.Helper()
	line := "time=" + time.Now().Format("2006-01-02T15:04:05.000Z07:00") + " " + fmt.Sprintf(format, args...)
	c.journal = append(c.journal, line)
	c.t.Log(line)
}

// keepEvidence has each broker print its goroutines, and copies logs and data out of the namespace.
func (c *cluster) keepEvidence(dataDir string) {
	kept, err := os.MkdirTemp(*keepDir, "penstock-chaos-")
	if err != nil {
		c.t.Logf("cannot keep the logs: %v", err)
		return
	}
	for _, b := range c.brokers {
		b.Signal(syscall.SIGCONT)
		b.Signal(syscall.SIGABRT)
	}
	for _, b := range c.brokers {
		b.Outcome()
		err = errors.Join(err, os.WriteFile(filepath.Join(kept, fmt.Sprintf("broker-%d.log", b.NodeID)), []byte(b.Output()), 0o600))
	}
	err = errors.Join(err,
		os.WriteFile(filepath.Join(kept, "faults.log"), []byte(strings.Join(c.journal, "\n")+"\n"), 0o600),
		os.CopyFS(kept, os.DirFS(dataDir)))
	c.t.Logf("the logs and the data are in %s", kept)
	if err != nil {
		c.t.Logf("but not all of them: %v", err)
	}
}

// checkAlive ends the test if a broker has ended by itself.
func (c *cluster) checkAlive() {
	c.t.Helper()
	const quotedBytes = 4 << 10
	for _, b := range c.brokers {
		if !b.Running() && !c.down[b.NodeID] {
			output := b.Output()
			c.t.Fatalf("broker %d ended with %s:\n%s", b.NodeID, b.Outcome(), output[max(0, len(output)-quotedBytes):])
		}
	}
}

// kill does nothing to a broker that is down. Reviving does not wait, since there may be no quorum.
func (c *cluster) kill(ids ...int32) (revive func()) {
	c.t.Helper()
	c.checkAlive()
	var victims harness.Cluster
	for _, id := range ids {
		if !c.down[id] {
			c.down[id], victims = true, append(victims, c.brokers.Node(id))
		}
	}
	c.note("kill -9 %v", ids)
	victims.Kill()
	return func() {
		for _, b := range victims {
			c.revive(b)
		}
	}
}

func (c *cluster) revive(b *harness.Process) {
	c.t.Helper()
	c.note("start %d", b.NodeID)
	fixture.Must(c.t, "start a broker again", b.Relaunch())
	delete(c.down, b.NodeID)
}

func (c *cluster) pause(id int32) (resume func()) {
	c.note("pause %d", id)
	c.brokers.Node(id).Signal(syscall.SIGSTOP)
	return func() {
		c.note("resume %d", id)
		c.brokers.Node(id).Signal(syscall.SIGCONT)
	}
}

func (c *cluster) cut(links ...link) (mend func()) {
	c.note("cut %v", links)
	mendLinks := c.network.cut(links...)
	return func() {
		c.note("mend %v", links)
		mendLinks()
	}
}
