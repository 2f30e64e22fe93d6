package mutant

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

func TestMutationChangesTheBuildAndNotTheSource(t *testing.T) {
	const source = "package main\n\nfunc main() { print(1 + 2, 2) }\n"
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{"go.mod": "module sum\n", "main.go": source} {
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	overlay, err := Mutation{File: "main.go", Old: "1 + 2", New: "1 - 2"}.Overlay(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if out, err := exec.Command("go", "run", "-overlay", overlay, ".").CombinedOutput(); err != nil || string(out) != "-12" {
		t.Errorf("the mutant printed %q, %v", out, err)
	}
	if text, _ := os.ReadFile("main.go"); string(text) != source {
		t.Errorf("the source became %q", text)
	}
	for old, want := range map[string]string{"2": "2 times", "3": "0 times"} {
		if err := (Mutation{File: "main.go", Old: old}).Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("replacing %q: error = %v, want %q", old, err, want)
		}
	}
}
