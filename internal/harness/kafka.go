package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// KafkaOptions says how to start Apache Kafka. Only DataDir is required.
type KafkaOptions struct {
	// DataDir is formatted on first use. Process.DataDir is a directory inside it.
	DataDir string
	// Settings override Kafka's defaults and the few that the size of the cluster calls for.
	Settings map[string]string
	// Listeners gives the security protocol of each further listener, by name. See Process.Listeners.
	Listeners map[string]string
	// JVMFlags, when nil, ask for a small node that starts quickly. Otherwise
	// these flags alone size the JVM, and no setting is scaled down.
	JVMFlags []string
	// Wrapper goes before java and must exec it, as taskset does.
	Wrapper []string
}

// StartKafka starts a single KRaft node on free loopback ports and returns once
// it answers a Metadata request. The context bounds the start, not the life.
func StartKafka(ctx context.Context, o KafkaOptions) (*Process, error) {
	return lone(StartKafkaCluster(ctx, []KafkaOptions{o}))
}

// Nodes returns count copies of o, each with a directory of its own inside DataDir.
func (o KafkaOptions) Nodes(count int) []KafkaOptions {
	nodes := slices.Repeat([]KafkaOptions{o}, count)
	for i := range nodes {
		nodes[i].DataDir, nodes[i].Settings = nodeDir(o.DataDir, i), cloneSettings(o.Settings)
	}
	return nodes
}

// StartKafkaCluster starts nodes 1, 2 and so on, each both a broker and a
// voter, and returns once each lists them all.
func StartKafkaCluster(ctx context.Context, nodes []KafkaOptions) (Cluster, error) {
	controllerAddrs := make([]string, len(nodes))
	for i := range nodes {
		if err := fillAddrs(&controllerAddrs[i]); err != nil {
			return nil, err
		}
	}
	var cluster Cluster
	for i, o := range nodes {
		node, err := prepareKafka(ctx, o, int32(i+1), controllerAddrs)
		if err != nil {
			return nil, err
		}
		cluster = append(cluster, node)
	}
	return start(ctx, cluster)
}

func prepareKafka(ctx context.Context, o KafkaOptions, id int32, controllerAddrs []string) (*Process, error) {
	if o.DataDir == "" {
		return nil, errors.New("start kafka: DataDir is not set")
	}
	kafkaAddr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	logDir := filepath.Join(o.DataDir, "logs")
	if err := formatLogDir(ctx, logDir, id); err != nil {
		return nil, fmt.Errorf("format Kafka's log directory: %w", err)
	}

	settings := nodeSettings(logDir, kafkaAddr, id, controllerAddrs)
	listeners, err := addListeners(settings, o.Listeners)
	if err != nil {
		return nil, err
	}
	settings["listener.security.protocol.map"] += ",CONTROLLER:PLAINTEXT"
	if o.JVMFlags == nil {
		o.JVMFlags = LightJVMFlags()
		maps.Copy(settings, smallNodeSettings)
	}
	maps.Copy(settings, o.Settings)
	properties, err := writeProperties(o.DataDir, settings)
	if err != nil {
		return nil, err
	}
	argv, err := kafkaCommand(ctx, o.JVMFlags, "kafka.Kafka", properties)
	if err != nil {
		return nil, err
	}
	return &Process{
		NodeID: id, KafkaAddr: kafkaAddr, Listeners: listeners, DataDir: logDir,
		name: "kafka", argv: slices.Concat(o.Wrapper, argv), cleanExitCode: 128 + int(syscall.SIGTERM),
	}, nil
}

// nodeSettings differ from Kafka's defaults where Penstock's do, and no further.
func nodeSettings(logDir, kafkaAddr string, id int32, controllerAddrs []string) map[string]string {
	size := len(controllerAddrs)
	replicas, minInSync := strconv.Itoa(min(size, 3)), strconv.Itoa(min(size, 2))
	settings := map[string]string{
		"process.roles":             "broker,controller",
		"node.id":                   strconv.Itoa(int(id)),
		"log.dirs":                  logDir,
		"listeners":                 "PLAINTEXT://" + kafkaAddr + ",CONTROLLER://" + controllerAddrs[id-1],
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  voterList(controllerAddrs),

		"offsets.topic.replication.factor":                 replicas,
		"transaction.state.log.replication.factor":         replicas,
		"transaction.state.log.min.isr":                    minInSync,
		"share.coordinator.state.topic.replication.factor": replicas,
		"share.coordinator.state.topic.min.isr":            minInSync,
	}
	if size == 1 {
		settings["group.initial.rebalance.delay.ms"] = "0"
	}
	return settings
}

var smallNodeSettings = map[string]string{
	"offsets.topic.num.partitions":         "3",
	"transaction.state.log.num.partitions": "3",
	"log.cleaner.dedupe.buffer.size":       "8388608",
	"num.network.threads":                  "2",
	"num.io.threads":                       "2",
	"broker.heartbeat.interval.ms":         "250",
}

func writeProperties(dir string, settings map[string]string) (string, error) {
	path := filepath.Join(dir, "server.properties")
	return path, os.WriteFile(path, []byte(strings.Join(assignments(settings), "\n")+"\n"), 0o600)
}

// formatLogDir copies what Kafka's storage tool wrote once for this id, which saves a JVM
// start each time. The copy names no address and no path.
func formatLogDir(ctx context.Context, logDir string, id int32) error {
	if _, err := os.Stat(filepath.Join(logDir, "meta.properties")); err == nil {
		return nil
	}
	const clusterID = "cGVuc3RvY2staGFybmVzcw"
	template, err := cached("kafka-"+KafkaVersion+"-formatted", fmt.Sprint(clusterID, id), func(dir string) error {
		unusedAddrs := slices.Repeat([]string{"127.0.0.1:9093"}, int(id))
		properties, err := writeProperties(dir, nodeSettings(filepath.Join(dir, "logs"), "127.0.0.1:9092", id, unusedAddrs))
		if err != nil {
			return err
		}
		argv, err := KafkaTool(ctx, "kafka.tools.StorageTool", "format", "--cluster-id", clusterID, "--config", properties)
		if err != nil {
			return err
		}
		_, _, err = Run(ctx, Command(argv...))
		return err
	})
	if err != nil {
		return err
	}
	return os.CopyFS(logDir, os.DirFS(filepath.Join(template, "logs")))
}
