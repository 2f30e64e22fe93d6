package harness

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// PenstockOptions says how to start the Penstock binary. Only DataDir is required.
type PenstockOptions struct {
	// Binary defaults to the result of BuildPenstock.
	Binary  string
	DataDir string
	// The listeners default to free loopback ports.
	KafkaAddr, NativeAddr, AdminAddr string
	// ClusterAddr does too, and is used only in a cluster.
	ClusterAddr string
	// Settings become --set flags.
	Settings map[string]string
	// Listeners gives the security protocol of each further Kafka listener, by name. See Process.Listeners.
	Listeners map[string]string
	// Args are further flags of "penstock serve".
	Args []string
	// Wrapper goes before the binary and must exec it, as taskset and prlimit do.
	Wrapper []string
}

// StartPenstock starts "penstock serve" and returns once it answers a Metadata
// request. The context bounds the start, not the life.
func StartPenstock(ctx context.Context, o PenstockOptions) (*Process, error) {
	return lone(StartPenstockCluster(ctx, []PenstockOptions{o}))
}

// Nodes returns count copies of o, each with a directory of its own inside DataDir.
func (o PenstockOptions) Nodes(count int) []PenstockOptions {
	nodes := slices.Repeat([]PenstockOptions{o}, count)
	for i := range nodes {
		nodes[i].DataDir, nodes[i].Settings = nodeDir(o.DataDir, i), cloneSettings(o.Settings)
	}
	return nodes
}

// StartPenstockCluster starts brokers 1, 2 and so on, all of them voters, and
// returns once each lists them all. A single one is a lone broker.
func StartPenstockCluster(ctx context.Context, nodes []PenstockOptions) (Cluster, error) {
	nodes = slices.Clone(nodes)
	var clusterAddrs []string
	for i := range nodes {
		o := &nodes[i]
		if err := fillAddrs(&o.KafkaAddr, &o.NativeAddr, &o.AdminAddr, &o.ClusterAddr); err != nil {
			return nil, err
		}
		clusterAddrs = append(clusterAddrs, o.ClusterAddr)
	}
	var cluster Cluster
	var built string
	for i, o := range nodes {
		if o.DataDir == "" {
			return nil, errors.New("start penstock: DataDir is not set")
		}
		if o.Binary == "" && built == "" {
			var err error
			if built, err = BuildPenstock(ctx); err != nil {
				return nil, err
			}
		}
		argv := []string{
			cmp.Or(o.Binary, built), "serve",
			"--data-dir", o.DataDir,
			"--admin-listen", o.AdminAddr,
		}
		if io := IO(); io != "" {
			argv = append(argv, "--io", io)
		}
		if len(nodes) > 1 {
			argv = append(argv, "--node-id", strconv.Itoa(i+1), "--cluster-listen", o.ClusterAddr, "--peers", voterList(clusterAddrs))
		}
		settings := cloneSettings(o.Settings)
		var listeners map[string]string
		if len(o.Listeners) == 0 {
			argv = append(argv, "--kafka-listen", o.KafkaAddr, "--native-listen", o.NativeAddr)
		} else {
			argv = append(argv, "--native-listen", "PLAINTEXT://"+o.NativeAddr)
			settings["listeners"] = "PLAINTEXT://" + o.KafkaAddr
			var err error
			if listeners, err = addListeners(settings, o.Listeners); err != nil {
				return nil, err
			}
		}
		for _, setting := range assignments(settings) {
			argv = append(argv, "--set", setting)
		}
		cluster = append(cluster, &Process{
			NodeID: int32(i + 1), KafkaAddr: o.KafkaAddr, Listeners: listeners, NativeAddr: o.NativeAddr, AdminAddr: o.AdminAddr, DataDir: o.DataDir,
			name: "penstock", argv: slices.Concat(o.Wrapper, argv, o.Args),
		})
	}
	return start(ctx, cluster)
}

// BuildPenstock brings bin/penstock up to date, as "make build" does, in the
// module that holds the working directory, and returns its path.
func BuildPenstock(ctx context.Context) (string, error) {
	root, err := moduleRoot(ctx)
	if err != nil {
		return "", err
	}
	binary := filepath.Join(root, "bin", "penstock")

	// Test packages run side by side, and none may start a half-written binary.
	unlock, err := lockFile(filepath.Join(root, "bin", ".lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	return binary, BuildPenstockAt(ctx, binary)
}

// BuildPenstockAt writes a binary that is built with further flags.
func BuildPenstockAt(ctx context.Context, binary string, flags ...string) error {
	root, err := moduleRoot(ctx)
	if err != nil {
		return err
	}
	build := Command(slices.Concat([]string{"go", "build", "-o", binary}, flags, []string{"./cmd/penstock"})...)
	build.Dir = root
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	_, _, err = Run(ctx, build)
	return err
}

func moduleRoot(ctx context.Context) (string, error) {
	goMod, _, err := Run(ctx, Command("go", "env", "GOMOD"))
	return filepath.Dir(strings.TrimSpace(goMod)), err
}

// assignments returns key=value strings, sorted by key.
func assignments(settings map[string]string) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, key+"="+settings[key])
	}
	return lines
}
