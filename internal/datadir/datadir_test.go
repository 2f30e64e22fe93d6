package datadir

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"github.com/penstock-broker/penstock/internal/harness/disktest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func clusterIDAt(t *testing.T, path string) string {
	t.Helper()
	d, err := Open(path, 1)
	must(t, err)
	must(t, d.Close())
	return d.ClusterID
}

func wantRefusal(t *testing.T, path, want string) {
	t.Helper()
	_, err := Open(path, 1)
	if err == nil || !strings.Contains(err.Error(), path+" "+want) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("error = %v, want one line with the path and %q", err, want)
	}
}

func TestNewDirectoryGetsAClusterIDAndKeepsIt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "not", "there")
	id := clusterIDAt(t, path)
	if !regexp.MustCompile(`^\w[\w-]{21}$`).MatchString(id) {
		t.Errorf("cluster id %q is not in Kafka's form", id)
	}
	if again, other := clusterIDAt(t, path), clusterIDAt(t, t.TempDir()); again != id || other == id {
		t.Errorf("ids: first %s, reopened %s, elsewhere %s", id, again, other)
	}
}

func TestFormatOneIsRead(t *testing.T) {
	path := t.TempDir()
	must(t, os.WriteFile(filepath.Join(path, "penstock.json"), []byte(`{"format":1,"cluster_id":"abc","node_id":1,"directory_id":"d"}`), 0o600))
	if id := clusterIDAt(t, path); id != "abc" {
		t.Errorf("cluster id = %q", id)
	}
}

func TestDirectoryForAClusterWaitsForItsClusterID(t *testing.T) {
	d, err := OpenForCluster(t.TempDir(), 1)
	must(t, err)
	if d.ClusterID != "" || d.DirectoryID == "" {
		t.Errorf("identity = %+v", d.Identity)
	}
	must(t, d.Amend(func(id *Identity) { id.ClusterID, id.Member = "joined", true }))
	must(t, d.Close())

	again, err := OpenForCluster(d.Path, 1)
	must(t, err)
	must(t, again.Close())
	if again.Identity != d.Identity || again.ClusterID != "joined" {
		t.Errorf("identity = %+v, want %+v", again.Identity, d.Identity)
	}
}

func TestSecondBrokerIsLockedOutUntilTheFirstCloses(t *testing.T) {
	first, err := Open(t.TempDir(), 1)
	must(t, err)
	wantRefusal(t, first.Path, "is in use by another broker")
	must(t, first.Close())
	clusterIDAt(t, first.Path)
}

func TestRefusedDirectoryIsLeftUntouched(t *testing.T) {
	identity := func(text string) fstest.MapFS { return fstest.MapFS{identityName: {Data: []byte(text)}} }
	for want, files := range map[string]fstest.MapFS{
		"has format 2, but":                       identity(`{"node_id":"one","format":2}`),
		"belongs to node 7, but node.id is 1":     identity(`{"format":1,"cluster_id":"a","node_id":7,"directory_id":"d"}`),
		"belongs to a member of cluster a, which": identity(`{"format":1,"cluster_id":"a","node_id":1,"directory_id":"d","member":true}`),
		"has a damaged penstock.json: unexpect":   identity(``),
		"has a damaged penstock.json: it needs":   identity(`{"format":1,"cluster_id":"a"}`),
		"holds Apache Kafka's data":               {"meta.properties": {}, "orders-0/0.log": {}},
		"has partitions (such as orders-0)":       {"orders-0/0.log": {}},
		"has metadata/ but no penstock.json":      {"metadata/raft.db": {}},
	} {
		path := t.TempDir()
		must(t, os.CopyFS(path, files))
		wantRefusal(t, path, want)
		before, _ := fs.Glob(files, "*")
		if after, _ := fs.Glob(os.DirFS(path), "*"); !slices.Equal(before, after) {
			t.Errorf("%s: the directory went from %v to %v", want, before, after)
		}
	}
}

func TestNothingIsMadeInsideKafkasDirectory(t *testing.T) {
	kafkas, link := followLinks(t.TempDir()), filepath.Join(t.TempDir(), "link")
	must(t, os.CopyFS(kafkas, fstest.MapFS{"meta.properties": {}, "__cluster_metadata-0/0.log": {}}))
	must(t, os.Symlink(filepath.Join(kafkas, "__cluster_metadata-0"), link))
	for _, path := range []string{filepath.Join(kafkas, "new", "data"), link, filepath.Join(link, "new", "data")} {
		wantRefusal(t, path, "is inside "+kafkas)
	}
	for dir, want := range map[string]int{kafkas: 2, link: 1} {
		if entries, _ := os.ReadDir(dir); len(entries) != want {
			t.Errorf("%s now has %v", dir, entries)
		}
	}
}

func TestCrashDuringTheFirstStartDoesNotBlockTheNext(t *testing.T) {
	path := t.TempDir()
	must(t, os.CopyFS(path, fstest.MapFS{lockName: {}, identityName + ".new": {Data: []byte(`{"for`)}, "lost+found/x": {}}))
	clusterIDAt(t, path)
}

func TestOwnNamesCannotBeTakenForPartitions(t *testing.T) {
	for _, name := range []string{lockName, identityName, metadataName} {
		if partitionName.MatchString(name) || !partitionName.MatchString(name+"-0") {
			t.Errorf("%s can be confused with a partition", name)
		}
	}
}

func TestFileInPlaceOfTheDirectory(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, nil, 0o600))
	wantRefusal(t, path, "cannot be created: not a directory")
	wantRefusal(t, filepath.Join(path, "below"), "cannot be created: not a directory")
}

func TestUnwritableDirectory(t *testing.T) {
	if os.Geteuid() != 0 {
		path := t.TempDir()
		must(t, os.Chmod(path, 0o500))
		wantRefusal(t, path, "is not writable: permission denied")
		return
	}
	// Permissions do not stop root.
	path := disktest.Mount(t, 8<<20)
	must(t, syscall.Mount("", filepath.Dir(path), "", syscall.MS_REMOUNT|syscall.MS_RDONLY, ""))
	wantRefusal(t, path, "is not writable: read-only file system")
}

func TestFullDiskOpensAnExistingDirectoryAndKeepsOldContent(t *testing.T) {
	path := disktest.Mount(t, 8<<20)
	id := clusterIDAt(t, path)
	disktest.Fill(t, path)
	if err := WriteFile(filepath.Join(path, identityName), make([]byte, 1<<20)); err == nil {
		t.Error("a write to a full disk succeeded")
	}
	if again := clusterIDAt(t, path); again != id {
		t.Errorf("cluster id went from %s to %s", id, again)
	}
}
