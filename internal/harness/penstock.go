package harness

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PenstockOptions says how to start the Penstock binary. Only DataDir is required.
type PenstockOptions struct {
	// Binary defaults to the result of BuildPenstock.
	Binary  string
	DataDir string
	// The listeners default to free loopback ports.
	KafkaAddr, NativeAddr, AdminAddr string
	// Settings become --set flags.
	Settings map[string]string
	// Args are further flags of "penstock serve".
	Args []string
	// Wrapper goes before the binary and must exec it, as taskset and prlimit do.
	Wrapper []string
}

// StartPenstock starts "penstock serve" and returns once it answers a Metadata
// request. The context bounds the start, not the life.
func StartPenstock(ctx context.Context, o PenstockOptions) (*Process, error) {
	if o.Binary == "" {
		var err error
		if o.Binary, err = BuildPenstock(ctx); err != nil {
			return nil, err
		}
	}
	if err := fillAddrs(&o.KafkaAddr, &o.NativeAddr, &o.AdminAddr); err != nil {
		return nil, err
	}
	argv := []string{
		o.Binary, "serve",
		"--data-dir", o.DataDir,
		"--kafka-listen", o.KafkaAddr,
		"--native-listen", o.NativeAddr,
		"--admin-listen", o.AdminAddr,
	}
	for _, setting := range assignments(o.Settings) {
		argv = append(argv, "--set", setting)
	}
	return startProcess(ctx, &Process{
		KafkaAddr: o.KafkaAddr, NativeAddr: o.NativeAddr, AdminAddr: o.AdminAddr, DataDir: o.DataDir,
		name: "penstock", argv: append(argv, o.Args...),
	}, o.Wrapper)
}

// BuildPenstock brings bin/penstock up to date, as "make build" does, in the
// module that holds the working directory, and returns its path.
func BuildPenstock(ctx context.Context) (string, error) {
	goMod, _, err := Run(ctx, Command("go", "env", "GOMOD"))
	if err != nil {
		return "", err
	}
	root := filepath.Dir(strings.TrimSpace(goMod))
	binary := filepath.Join(root, "bin", "penstock")

	// Test packages run side by side, and none may start a half-written binary.
	unlock, err := lockFile(filepath.Join(root, "bin", ".lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	build := Command("go", "build", "-o", binary, "./cmd/penstock")
	build.Dir = root
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	if _, _, err := Run(ctx, build); err != nil {
		return "", err
	}
	return binary, nil
}

// assignments returns key=value strings, sorted by key.
func assignments(settings map[string]string) []string {
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		lines = append(lines, key+"="+settings[key])
	}
	return lines
}
