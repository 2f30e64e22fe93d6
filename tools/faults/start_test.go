package faults

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

func TestAStartThatCannotWorkSaysWhyInOneLine(t *testing.T) {
	running := fixture.Penstock(t, harness.PenstockOptions{})
	binary, err := harness.BuildPenstock(t.Context())
	fixture.Must(t, "build", err)
	newer, file := t.TempDir(), filepath.Join(t.TempDir(), "file")
	fixture.Must(t, "write", os.WriteFile(filepath.Join(newer, "penstock.json"), []byte(`{"format": 99}`), 0o644))
	fixture.Must(t, "write", os.WriteFile(file, nil, 0o644))

	for _, c := range []struct{ args, want []string }{
		{[]string{"--kafka-listen", running.KafkaAddr}, []string{"--kafka-listen", running.KafkaAddr, "already in use"}},
		{[]string{"--native-listen", running.NativeAddr}, []string{"--native-listen", running.NativeAddr, "already in use"}},
		{[]string{"--admin-listen", running.AdminAddr}, []string{"--admin-listen", running.AdminAddr, "already in use"}},
		{[]string{"--kafka-listen", "9092"}, []string{"--kafka-listen", "9092"}},
		{[]string{"--data-dir", running.DataDir}, []string{running.DataDir, "in use"}},
		{[]string{"--data-dir", filepath.Join(file, "data")}, []string{file, "not a directory"}},
		{[]string{"--data-dir", newer}, []string{newer, "format 99", "newer Penstock"}},
		{[]string{"--set", "num.partitions=many"}, []string{"num.partitions", "many"}},
		{[]string{"--set", "num.partitons=3"}, []string{"num.partitons", "num.partitions"}},
		{[]string{"--set", "num.partitions"}, []string{"KEY=VALUE"}},
		{[]string{"--reactors", "0"}, []string{"--reactors"}},
		{[]string{"--port", "1"}, []string{"--port", "--help"}},
	} {
		argv := []string{binary, "serve", "--data-dir", t.TempDir(), "--kafka-listen", "127.0.0.1:0", "--native-listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"}
		stdout, stderr, err := harness.Run(fixture.Context(t), harness.Command(append(argv, c.args...)...))
		if err == nil || stdout != "" || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%v: got error %v and output %q, want a failure and one line", c.args, err, stdout+stderr)
		}
		for _, want := range c.want {
			if !strings.Contains(stderr, want) {
				t.Errorf("%v: %q does not mention %q", c.args, stderr, want)
			}
		}
	}
}

func TestReactorsFollowTheAffinityMask(t *testing.T) {
	broker := fixture.Penstock(t, harness.PenstockOptions{Wrapper: []string{"taskset", "--cpu-list", firstAllowedCPU(t)}})
	fixture.Must(t, "stop", broker.Stop())
	if !strings.Contains(broker.Output(), " reactors=1 ") {
		t.Errorf("on one CPU the broker said:\n%s", broker.Output())
	}
}

func firstAllowedCPU(t *testing.T) string {
	t.Helper()
	status, err := os.ReadFile("/proc/self/status")
	fixture.Must(t, "read the affinity mask", err)
	_, list, _ := strings.Cut(string(status), "Cpus_allowed_list:\t")
	return list[:strings.IndexAny(list, ",-\n")]
}
