package cluster

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/raft"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
)

const diskBytes = 16 << 20

func tryCreate(t *testing.T, c *Cluster, name string) error {
	return c.CreateTopics(t.Context(), []NewTopic{topicOf(name, 1)}, false)[0].Err
}

func wantStorageError(t *testing.T, err error) {
	t.Helper()
	if errcode.Of(err) != errcode.KafkaStorageError {
		t.Fatalf("error = %v, want KAFKA_STORAGE_ERROR", err)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for ticks, deadline := time.Tick(10*time.Millisecond), time.After(time.Minute); !holds(); {
		select {
		case <-ticks:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func TestFullDiskRefusesCreationButStartsAndDeletes(t *testing.T) {
	o := optionsAt(t, disktest.Mount(t, diskBytes))
	c := open(t, o)
	topics := numbered("t", 5000)
	create(t, c, topics...)
	release := disktest.Fill(t, o.Dir.Path)

	wantStorageError(t, tryCreate(t, c, "new"))
	// Each start also makes a snapshot due, which cannot be written.
	for range 5 {
		c = reopen(t, c, o)
	}
	_, err := c.NextProducerID(t.Context())
	must(t, err)
	refs := refsOf(topics)
	for _, ref := range refs[1:10] {
		must(t, c.DeleteTopics(t.Context(), []TopicRef{ref})[0].Err)
	}
	for _, r := range c.DeleteTopics(t.Context(), refs[10:]) {
		must(t, r.Err)
	}

	release()
	must(t, tryCreate(t, c, "new"))
	if im := reopen(t, c, o).Image(); im.Topic("t0") == nil || im.Topic("new") == nil || im.usage.partitions != 2 {
		t.Errorf("%d topics are left, want t0 and new", im.usage.partitions)
	}
}

func TestUsingUpTheReserveIsARetriableError(t *testing.T) {
	o := optionsAt(t, disktest.Mount(t, diskBytes))
	c := open(t, o)
	create(t, c, topicOf("kept", 1))
	release := disktest.Fill(t, o.Dir.Path)

	bulky := record{SettingsReplaced: &settingsRecord{Topic: &storedID{1}, Overrides: map[string]string{"x": strings.Repeat("x", entryTargetBytes)}}}
	var err error
	for written := 0; err == nil && written < diskBytes; written += entryTargetBytes {
		err = c.submit(t.Context(), false, func(o *office) error { return o.commitAll([]record{bulky}) })
	}
	wantStorageError(t, err)

	release()
	eventually(t, "a topic can be created", func() bool { return tryCreate(t, c, "new") == nil })
	if im := reopen(t, c, o).Image(); im.Topic("kept") == nil || im.Topic("new") == nil {
		t.Error("a topic was lost")
	}
}

// failWrites makes every write to the store fail, through open descriptors too.
func failWrites(t *testing.T, o Options, fail bool) {
	t.Helper()
	const immutableFlag = 0x10
	file, err := os.Open(filepath.Join(o.Dir.MetadataPath(), storeName))
	must(t, err)
	defer file.Close()
	flags, err := unix.IoctlGetUint32(int(file.Fd()), unix.FS_IOC_GETFLAGS)
	must(t, err)
	if flags &^= immutableFlag; fail {
		flags |= immutableFlag
	}
	must(t, unix.IoctlSetPointerInt(int(file.Fd()), unix.FS_IOC_SETFLAGS, int(flags)))
}

func TestElectionOnAFailingDiskWaitsInsteadOfCrashing(t *testing.T) {
	for _, ending := range []string{"the disk recovers", "the broker stops"} {
		t.Run(ending, func(t *testing.T) {
			t.Parallel()
			o := optionsAt(t, disktest.Mount(t, diskBytes))
			c := open(t, o)
			create(t, c, topicOf("kept", 1))

			failWrites(t, o, true)
			deleteKept := func() error { return c.DeleteTopics(t.Context(), []TopicRef{Named("kept")})[0].Err }
			wantStorageError(t, deleteKept())
			eventually(t, "raft tries to store a new term", func() bool { return c.quorum.raft.State() == raft.Candidate })
			wantStorageError(t, deleteKept())

			if ending == "the broker stops" {
				must(t, c.Close())
				failWrites(t, o, false)
				c = open(t, o)
			} else {
				failWrites(t, o, false)
			}
			eventually(t, "a topic can be created", func() bool { return tryCreate(t, c, "new") == nil })
			if c.Image().Topic("kept") == nil {
				t.Error("a deletion that was refused took effect")
			}
		})
	}
}

func TestChangeRidesOutAnElection(t *testing.T) {
	c := open(t, optionsAt(t, t.TempDir()))
	// One refused entry makes raft step down.
	c.quorum.store.abandoned.Store(true)
	if c.quorum.raft.Barrier(0).Error() == nil {
		t.Fatal("the entry was stored")
	}
	term := c.quorum.raft.CurrentTerm()
	c.quorum.store.abandoned.Store(false)

	must(t, tryCreate(t, c, "a"))
	if c.quorum.raft.CurrentTerm() == term {
		t.Error("there was no election")
	}
}

// Another broker's entries can arrive while this one stops. A fault here shows under the race detector.
func TestReserveIsToppedUpWhileTheStoreCloses(t *testing.T) {
	path := filepath.Join(t.TempDir(), "raft.db")
	for range 20 {
		s, err := openStore(path, nil, slog.New(slog.DiscardHandler), nil)
		must(t, err)
		var callers sync.WaitGroup
		for _, call := range []func(int) error{s.topUpReserve, s.requireRoom} {
			callers.Go(func() {
				for call(0) == nil {
					continue
				}
			})
		}
		must(t, s.Close())
		callers.Wait()
		if err := s.withDescriptor(func(int) error { return nil }); err == nil {
			t.Fatal("a closed store lent its descriptor")
		}
	}
}
