package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var self = Broker{ID: 1, Endpoints: []Endpoint{{Host: "localhost", Port: 9092}}}

// settingsOf parses pairs of the form name=value.
func settingsOf(t testing.TB, pairs ...string) *config.Broker {
	t.Helper()
	given := make(map[string]string)
	for _, pair := range pairs {
		name, value, _ := strings.Cut(pair, "=")
		given[name] = value
	}
	settings, err := config.Parse(given)
	must(t, err)
	return settings
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func optionsAt(t testing.TB, path string, settings ...string) Options {
	t.Helper()
	dir, err := datadir.Open(path, self.ID)
	must(t, err)
	t.Cleanup(func() { must(t, dir.Close()) })
	return Options{Dir: dir, Settings: settingsOf(t, settings...), Self: self, Logger: slog.New(slog.DiscardHandler)}
}

func open(t testing.TB, o Options) *Cluster {
	t.Helper()
	c, err := Open(t.Context(), o)
	must(t, err)
	t.Cleanup(func() { must(t, c.Close()) })
	return c
}

func reopen(t testing.TB, c *Cluster, o Options) *Cluster {
	t.Helper()
	must(t, c.Close())
	return open(t, o)
}

func topicOf(name string, partitions int32) NewTopic {
	return NewTopic{Name: name, Partitions: partitions, ReplicationFactor: UseDefault}
}

func create(t testing.TB, c *Cluster, topics ...NewTopic) {
	t.Helper()
	for _, r := range c.CreateTopics(t.Context(), topics, false) {
		must(t, r.Err)
	}
}

func numbered(prefix string, count int) []NewTopic {
	topics := make([]NewTopic, count)
	for i := range topics {
		topics[i] = topicOf(fmt.Sprint(prefix, i), 1)
	}
	return topics
}

// snapshotAndTrim leaves a snapshot, a log that no longer starts at its first entry, and the topic "late" only in the log.
func snapshotAndTrim(t testing.TB, c *Cluster) {
	t.Helper()
	for _, topic := range numbered("early", trailingEntries) {
		create(t, c, topic)
	}
	create(t, c, numbered("bulk", 1000)...)
	create(t, c, topicOf("late", 1))
}

func TestTopicsSurviveRestartsAndEachStartRaisesTheLeaderEpoch(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	c := open(t, o)
	kept := topicOf("kept", 3)
	kept.Configs = map[string]*string{"cleanup.policy": new("compact")}
	create(t, c, kept, topicOf("gone", 1))
	must(t, c.DeleteTopics(t.Context(), []TopicRef{Named("gone")})[0].Err)
	id := c.Image().Topic("kept").ID

	for start := range int32(3) {
		o.Self.Endpoints = []Endpoint{{Host: "localhost", Port: 9093 + start}}
		c = reopen(t, c, o)
		im := c.Image()
		want := o.Self
		want.DirectoryID, want.Incarnation, want.Epoch = o.Dir.DirectoryID, c.self.Incarnation, int64(start+2)
		if im.ClusterID != o.Dir.ClusterID || c.ControllerID() != self.ID || !reflect.DeepEqual(im.Brokers, []Broker{want}) {
			t.Fatalf("cluster %s has controller %d and brokers %v", im.ClusterID, c.ControllerID(), im.Brokers)
		}
		got := im.TopicByID(id)
		if im.Topic("gone") != nil || got == nil || !got.Config.Compact || len(got.Partitions) != 3 {
			t.Fatalf("kept = %+v, gone = %+v", got, im.Topic("gone"))
		}
		if epoch := got.Partitions[2].LeaderEpoch; epoch != start+1 {
			t.Fatalf("leader epoch = %d, want %d", epoch, start+1)
		}
	}
}

func TestTopicsFollowTheDefaultsOfTheRunningBroker(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	c := open(t, o)
	create(t, c, topicOf("a", 1))
	o.Settings = settingsOf(t, "message.max.bytes=77")
	if got := reopen(t, c, o).Image().Topic("a").Config.MaxMessageBytes; got != 77 {
		t.Errorf("max.message.bytes = %d, want the new default", got)
	}
}

func TestOnChangeSeesOnlyNewChangesAndRunsBeforeTheProposerReturns(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	c := open(t, o)
	create(t, c, topicOf("old", 1))
	var seen []*Image
	o.OnChange = func(im *Image) {
		if seen = append(seen, im); c.Image() == im {
			t.Error("the image was published before OnChange had seen it")
		}
	}
	c = reopen(t, c, o)
	before := c.Image()

	create(t, c, topicOf("new", 1))
	if len(seen) != 1 || seen[0] != c.Image() || seen[0].Topic("new") == nil {
		t.Fatalf("OnChange saw %d images, want just the newest", len(seen))
	}
	if before.Topic("new") != nil || before.Topic("old") != seen[0].Topic("old") {
		t.Error("the older image changed, or an unchanged topic lost its pointer")
	}
}

func TestSnapshotTrimsTheLogAndRestoresEverything(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	c := open(t, o)
	usedID, err := c.NextProducerID(t.Context())
	must(t, err)
	snapshotAndTrim(t, c)
	first, _ := c.quorum.store.FirstIndex()
	last, _ := c.quorum.store.LastIndex()
	if first == 1 || last-first != trailingEntries {
		t.Errorf("the log holds entries %d to %d, want %d behind the snapshot and one after", first, last, trailingEntries)
	}

	want := c.Image().draft()
	c = reopen(t, c, o)
	want.apply(brokerStarted(o.Dir.ClusterID, *c.Image().Broker(self.ID)))
	if !reflect.DeepEqual(c.Image().records(), want.records()) {
		t.Error("the restored image differs")
	}
	if id, err := c.NextProducerID(t.Context()); err != nil || id <= usedID {
		t.Errorf("producer id = %d, %v after %d was used", id, err, usedID)
	}
}

func TestProducerIDsAreNeverReused(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	var seen sync.Map
	for range 3 {
		c := open(t, o)
		var callers sync.WaitGroup
		for range 4 {
			callers.Go(func() {
				for range producerIDsPerBlock * 2 / 3 {
					id, err := c.NextProducerID(t.Context())
					if _, used := seen.LoadOrStore(id, true); used || err != nil || id < 0 {
						t.Errorf("id %d: used before = %v, error = %v", id, used, err)
						return
					}
				}
			})
		}
		callers.Wait()
		must(t, c.Close())
	}
}

func TestOneOfManyRacingCreatorsWins(t *testing.T) {
	c := open(t, optionsAt(t, t.TempDir()))
	codes := make([]errcode.Code, 8)
	var callers sync.WaitGroup
	for i := range codes {
		callers.Go(func() { codes[i] = errcode.Of(c.CreateTopics(t.Context(), []NewTopic{topicOf("a", 1)}, false)[0].Err) })
	}
	callers.Wait()
	counts := make(map[errcode.Code]int)
	for _, code := range codes {
		counts[code]++
	}
	if counts[errcode.None] != 1 || counts[errcode.TopicAlreadyExists] != len(codes)-1 {
		t.Errorf("codes = %v", codes)
	}
}

func TestInternalTopicIsCreatedOnceAndPastTheCeiling(t *testing.T) {
	c := open(t, optionsAt(t, t.TempDir(), "max.partitions=1"))
	var topics [4]*Topic
	var callers sync.WaitGroup
	for i := range topics {
		callers.Go(func() {
			topics[i], _ = c.EnsureInternalTopic(t.Context(), "__consumer_offsets", 5, 1, map[string]string{"cleanup.policy": "compact"})
		})
	}
	callers.Wait()
	for _, got := range topics {
		if got == nil || got != topics[0] || len(got.Partitions) != 5 || !got.Config.Compact {
			t.Fatalf("topics = %v", topics)
		}
	}
}

func TestAutoCreate(t *testing.T) {
	c := open(t, optionsAt(t, t.TempDir(), "num.partitions=4000"))
	c.AutoCreate(t.Context(), "a", "a", "a b", "__consumer_offsets", "b", "c")
	if im := c.Image(); im.Topic("a") == nil || im.Topic("b") == nil || im.usage.partitions != 8000 {
		t.Errorf("%d partitions were created, want those of a and b, which fill one request", im.usage.partitions)
	}

	off := open(t, optionsAt(t, t.TempDir(), "auto.create.topics.enable=false"))
	if off.AutoCreate(t.Context(), "a"); off.Image().Topic("a") != nil {
		t.Error("a topic was created with auto-creation off")
	}
}

func TestCallerThatGivesUpGetsARetriableErrorAndTheChangeStaysWhole(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	ctx, giveUp := context.WithCancel(t.Context())
	release := make(chan struct{})
	o.OnChange = func(*Image) { giveUp(); <-release }
	c := open(t, o)

	err := c.CreateTopics(ctx, []NewTopic{topicOf("a", 1)}, false)[0].Err
	close(release)
	if errcode.Of(err) != errcode.RequestTimedOut {
		t.Errorf("error = %v", err)
	}
	if err := c.CreateTopics(t.Context(), []NewTopic{topicOf("a", 1)}, false)[0].Err; errcode.Of(err) != errcode.TopicAlreadyExists {
		t.Errorf("the retry got %v", err)
	}
}

func TestChangesAfterCloseAreRefusedAsRetriable(t *testing.T) {
	c := open(t, optionsAt(t, t.TempDir()))
	must(t, c.Close())
	_, idErr := c.NextProducerID(t.Context())
	for _, err := range []error{idErr, c.CreateTopics(t.Context(), []NewTopic{topicOf("a", 1)}, false)[0].Err} {
		if !errcode.Of(err).Retriable() {
			t.Errorf("error = %v", err)
		}
	}
}

func TestOrdinaryLifeLogsNothing(t *testing.T) {
	o := optionsAt(t, t.TempDir())
	for level, wantLines := range map[slog.Level]bool{slog.LevelInfo: false, slog.LevelDebug: true} {
		var lines strings.Builder
		o.Logger = slog.New(slog.NewTextHandler(&lines, &slog.HandlerOptions{Level: level}))
		c := open(t, o)
		create(t, c, topicOf(level.String(), 1))
		must(t, c.Close())
		if got := lines.String(); (got != "") != wantLines {
			t.Errorf("at level %v the log is %q", level, got)
		}
	}
}

func TestLostOrDamagedMetadataIsRefused(t *testing.T) {
	source := optionsAt(t, t.TempDir())
	c := open(t, source)
	snapshotAndTrim(t, c)
	must(t, c.Close())
	must(t, os.Mkdir(filepath.Join(source.Dir.Path, "late-0"), 0o700))

	replace := func(old, replacement string) func([]byte) []byte {
		return func(b []byte) []byte { return []byte(strings.ReplaceAll(string(b), old, replacement)) }
	}
	store, snapshot := "metadata/"+storeName, "metadata/"+snapshotName
	for name, c := range map[string]struct {
		files []string
		edit  func([]byte) []byte // nil removes the files
		want  string
	}{
		"all raft state lost": {[]string{store, snapshot}, nil, "has partitions (such as late-0) but no raft state"},
		"log lost":            {[]string{store}, nil, "raft.db is missing or old"},
		"snapshot lost":       {[]string{snapshot}, nil, "the snapshot is missing or old"},
		"snapshot altered":    {[]string{snapshot}, replace("bulk7", "bulk_"), "checksum does not match"},
		"entry altered":       {[]string{store}, replace(`"late"`, `"lute"`), "checksum does not match"},
		"log overwritten":     {[]string{store}, func(b []byte) []byte { return make([]byte, len(b)) }, "raft.db cannot be opened"},
		"log cut short":       {[]string{store}, func(b []byte) []byte { return b[:4*os.Getpagesize()] }, "raft.db"},
		"another cluster's":   {[]string{"penstock.json"}, replace(source.Dir.ClusterID, "other"), "belongs to cluster " + source.Dir.ClusterID},
	} {
		t.Run(name, func(t *testing.T) {
			path := t.TempDir()
			must(t, os.CopyFS(path, os.DirFS(source.Dir.Path)))
			for _, file := range c.files {
				file = filepath.Join(path, file)
				content, err := os.ReadFile(file)
				must(t, err)
				must(t, os.Remove(file))
				if c.edit != nil {
					must(t, os.WriteFile(file, c.edit(content), 0o600))
				}
			}
			o := optionsAt(t, path)
			// A refusal must not leave anything behind that lets the next try through.
			for range 2 {
				if _, err := Open(t.Context(), o); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") {
					t.Fatalf("error = %v, want one line with %q", err, c.want)
				}
			}
		})
	}
}

func BenchmarkOpen(b *testing.B) {
	b.Run("fresh", func(b *testing.B) {
		for b.Loop() {
			must(b, open(b, optionsAt(b, b.TempDir())).Close())
		}
	})
	for _, topics := range []int{1, 1000, 10_000} {
		b.Run(fmt.Sprint(topics, " topics"), func(b *testing.B) {
			o := optionsAt(b, b.TempDir())
			c := open(b, o)
			create(b, c, numbered("t", topics)...)
			for b.Loop() {
				c = reopen(b, c, o)
			}
		})
	}
}

func BenchmarkCreateOneTopic(b *testing.B) {
	for _, requests := range []int{0, 4} {
		b.Run(fmt.Sprint("beside ", requests*maxPartitionsPerRequest), func(b *testing.B) {
			c := open(b, optionsAt(b, b.TempDir(), "max.partitions=1000000"))
			for i := range requests {
				create(b, c, numbered(fmt.Sprint(i, "."), maxPartitionsPerRequest)...)
			}
			for i := 0; b.Loop(); i++ {
				create(b, c, topicOf(fmt.Sprint("new.", i), 1))
			}
		})
	}
}
