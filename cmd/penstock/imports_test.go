package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/penstock-broker/penstock/"

// layers lists packages from the bottom up. None may depend, even indirectly, on one in its own layer or above.
var layers = [][]string{
	{"mmap", "codec/batch", "codec/kafka", "codec/native", "zerocopy"},
	{"segment", "netloop"},
	{"internal/partition"},
	{"internal/broker"},
	{"internal/kafkaapi", "internal/nativeapi", "internal/replication"},
	{"internal/server"},
}

func dependencies(t *testing.T) map[string][]string {
	t.Helper()
	out, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Deps " "}}`, ".").Output()
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]string{}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		names := strings.Fields(line)
		all[names[0]] = names[1:]
	}
	return all
}

func TestImportsRunOneWay(t *testing.T) {
	all := dependencies(t)
	for level, layer := range layers {
		for _, name := range layer {
			if _, linked := all[name]; !linked {
				t.Errorf("%s is not part of the binary", name)
			}
			for _, above := range slices.Concat(layers[level:]...) {
				if slices.Contains(all[name], above) {
					t.Errorf("%s depends on %s", name, above)
				}
			}
		}
	}
	if slices.Contains(all["internal/broker"], "netloop") {
		t.Error("the broker core depends on netloop")
	}
}
