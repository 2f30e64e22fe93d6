// Package manualtest keeps the generated tables of the manual in step with the code.
package manualtest

import (
	"flag"
	"os"
	"strings"
	"testing"
)

var update = flag.Bool("update", false, "rewrite the manual's generated tables")

// Check fails unless the page at path has each table under the marker of its name.
// With -update it writes them there. The failure says to run that on the package pkg.
func Check(t *testing.T, path, pkg string, tables map[string]string) {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	manual := string(content)
	for name, table := range tables {
		start, end := "<!-- generated: "+name+" -->\n", "<!-- end -->"
		before, rest, hasStart := strings.Cut(manual, start)
		_, after, hasEnd := strings.Cut(rest, end)
		if !hasStart || !hasEnd {
			t.Fatalf("%s has no place for the table %q", path, name)
		}
		manual = before + start + table + end + after
	}
	if *update {
		if err := os.WriteFile(path, []byte(manual), 0o600); err != nil {
			t.Fatal(err)
		}
	} else if manual != string(content) {
		t.Errorf("%s is stale; run: go test %s -update", path, pkg)
	}
}
