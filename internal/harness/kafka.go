package harness

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// KafkaOptions says how to start Apache Kafka. Only DataDir is required.
type KafkaOptions struct {
	// DataDir is formatted on first use. Process.DataDir is a directory inside it.
	DataDir string
	// Settings override Kafka's defaults and the few that a lone node needs.
	Settings map[string]string
	// JVMFlags, when nil, ask for a small node that starts quickly. Otherwise
	// these flags alone size the JVM, and no setting is scaled down.
	JVMFlags []string
	// Wrapper goes before java and must exec it, as taskset does.
	Wrapper []string
}

// StartKafka starts a single KRaft node on free loopback ports and returns once
// it answers a Metadata request. The context bounds the start, not the life.
func StartKafka(ctx context.Context, o KafkaOptions) (*Process, error) {
	if o.DataDir == "" {
		return nil, errors.New("start kafka: DataDir is not set")
	}
	var kafkaAddr, controllerAddr string
	if err := fillAddrs(&kafkaAddr, &controllerAddr); err != nil {
		return nil, err
	}
	logDir := filepath.Join(o.DataDir, "logs")
	if err := formatLogDir(ctx, logDir); err != nil {
		return nil, fmt.Errorf("format Kafka's log directory: %w", err)
	}

	settings := loneNodeSettings(logDir, kafkaAddr, controllerAddr)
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
	return startProcess(ctx, &Process{
		KafkaAddr: kafkaAddr, DataDir: logDir,
		name: "kafka", argv: argv, cleanExitCode: 128 + int(syscall.SIGTERM),
	}, o.Wrapper)
}

// loneNodeSettings differ from Kafka's defaults where Penstock's do, and no further.
func loneNodeSettings(logDir, kafkaAddr, controllerAddr string) map[string]string {
	return map[string]string{
		"process.roles":             "broker,controller",
		"node.id":                   "1",
		"log.dirs":                  logDir,
		"listeners":                 "PLAINTEXT://" + kafkaAddr + ",CONTROLLER://" + controllerAddr,
		"controller.listener.names": "CONTROLLER",
		"controller.quorum.voters":  "1@" + controllerAddr,

		"group.initial.rebalance.delay.ms":                 "0",
		"offsets.topic.replication.factor":                 "1",
		"transaction.state.log.replication.factor":         "1",
		"transaction.state.log.min.isr":                    "1",
		"share.coordinator.state.topic.replication.factor": "1",
		"share.coordinator.state.topic.min.isr":            "1",
	}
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

// formatLogDir copies what Kafka's storage tool wrote once, which saves a JVM
// start each time. The copy names no address and no path.
func formatLogDir(ctx context.Context, logDir string) error {
	if _, err := os.Stat(filepath.Join(logDir, "meta.properties")); err == nil {
		return nil
	}
	const clusterID = "cGVuc3RvY2staGFybmVzcw"
	template, err := cached("kafka-"+KafkaVersion+"-formatted", clusterID, func(dir string) error {
		properties, err := writeProperties(dir, loneNodeSettings(filepath.Join(dir, "logs"), "127.0.0.1:9092", "127.0.0.1:9093"))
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
