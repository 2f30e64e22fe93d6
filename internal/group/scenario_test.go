package group

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestScenarios(t *testing.T) {
	paths, err := filepath.Glob("testdata/*.txt")
	if err != nil || len(paths) == 0 {
		t.Fatalf("no scenarios: %v", err)
	}
	for _, path := range paths {
		for _, scenario := range strings.Split(readFile(t, path), "\n== ")[1:] {
			name, script, _ := strings.Cut(scenario, "\n")
			t.Run(strings.TrimSuffix(filepath.Base(path), ".txt")+"/"+name, func(t *testing.T) {
				play(t, newRig(t), script)
			})
		}
	}
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func play(t *testing.T, r *rig, script string) {
	t.Helper()
	lines := slices.DeleteFunc(strings.Split(script, "\n"), func(line string) bool {
		return line == "" || line[0] == '#'
	})
	for step := 1; len(lines) > 0; step++ {
		line := lines[0]
		var want []string
		for lines = lines[1:]; len(lines) > 0 && lines[0][0] == ' '; lines = lines[1:] {
			want = append(want, strings.TrimSpace(lines[0]))
		}
		if name, ok := strings.CutPrefix(line, "given "); ok {
			play(t, r, readFile(t, filepath.Join("testdata", "given", name+".txt")))
		} else if got := r.do(line); !slices.Equal(got, want) {
			t.Fatalf("step %d: %s\ngot:\n  %s\nwant:\n  %s", step, line, strings.Join(got, "\n  "), strings.Join(want, "\n  "))
		}
		checkInvariants(r)
	}
}
