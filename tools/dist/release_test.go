package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestVersionFollowsTagsAndCommits(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil {
		t.Skip("needs git")
	}
	dir := t.TempDir()
	t.Setenv("GIT_CEILING_DIRECTORIES", filepath.Dir(dir))
	git := func(args ...string) {
		t.Helper()
		environment := []string{"GIT_CONFIG_GLOBAL=/dev/null", "GIT_COMMITTER_DATE=2026-01-02T03:04:05Z"}
		if _, err := output(dir, environment, append([]string{"git", "-c", "user.name=test", "-c", "user.email=test"}, args...)...); err != nil {
			t.Fatal(err)
		}
	}
	want := func(given, pattern string) {
		t.Helper()
		r, err := findRelease(dir, given)
		got := r.packageVersion()
		if err != nil {
			got = err.Error()
		}
		if !regexp.MustCompile("^" + pattern).MatchString(got) {
			t.Errorf("given %q: got %q, want %s", given, got, pattern)
		}
	}
	const commit = `\+20260102030405\.[0-9a-f]{12}`

	want("", "give a version")
	want("v1.2.0-rc1", `1\.2\.0~rc1$`)
	want("1.2 -X other=1", "the version .* is not like")
	git("init")
	git("commit", "--allow-empty", "-m", "first")
	want("", `0\.0\.0`+commit+"$")
	git("tag", "v1.2.0")
	want("", `1\.2\.0$`)
	git("commit", "--allow-empty", "-m", "second")
	want("", `1\.2\.0`+commit+"$")
	git("tag", "v1.3.0")
	if err := os.WriteFile(filepath.Join(dir, "new"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
	want("", `1\.3\.0`+commit+`\.dirty$`)
}
