package server_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/certs/certstest"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/internal/server"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func freeAddr(t *testing.T) string {
	t.Helper()
	address, err := harness.FreeAddr()
	check(t, err)
	return address
}

func createOn(t *testing.T, b *brokertest.Broker, name string, replicas int16) {
	t.Helper()
	check(t, b.Metadata().CreateTopics(t.Context(), []cluster.NewTopic{{Name: name, Partitions: 1, ReplicationFactor: replicas}}, false)[0].Err)
}

func produceOne(t *testing.T, client *kgo.Client, topic, value string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	check(t, client.ProduceSync(ctx, &kgo.Record{Topic: topic, Value: []byte(value)}).FirstErr())
}

func wantFirstRecord(t *testing.T, b *brokertest.Broker, topic, value string) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), brokertest.Timeout)
	defer cancel()
	client := b.Client(kgo.ConsumeTopics(topic))
	defer client.Close()
	if fetches := client.PollRecords(ctx, 1); fetches.NumRecords() != 1 || string(fetches.Records()[0].Value) != value {
		t.Fatalf("read %v, %v; want %q", fetches.Records(), fetches.Err(), value)
	}
}

func wantQuorum(t *testing.T, b *brokertest.Broker, voters, observers []int32) *cluster.Quorum {
	t.Helper()
	q, err := b.Metadata().DescribeQuorum(t.Context())
	check(t, err)
	is := func(m cluster.QuorumMember, id int32) bool { return m.ID == id }
	if !slices.EqualFunc(q.Voters, voters, is) || !slices.EqualFunc(q.Observers, observers, is) {
		t.Fatalf("the quorum is %+v, want voters %v and observers %v", q, voters, observers)
	}
	return q
}

func wantRefusal(t *testing.T, b *brokertest.Broker, want string) {
	t.Helper()
	if err := b.TryStart(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("error = %v, want one line with %q", err, want)
	}
}

// wantUntouchedRefusal also wants the same files afterwards, byte for byte.
func wantUntouchedRefusal(t *testing.T, b *brokertest.Broker, want string) {
	t.Helper()
	contents := func() map[string]string {
		files := map[string]string{}
		check(t, filepath.WalkDir(b.Options.DataDir, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			content, err := os.ReadFile(path)
			files[path] = string(content)
			return err
		}))
		return files
	}
	before := contents()
	if wantRefusal(t, b, want); !maps.Equal(before, contents()) {
		t.Error("the data directory was changed")
	}
}

// startWaiting starts a broker that must not get as far as serving, and returns once it has logged why. The result ends its wait.
func startWaiting(t *testing.T, b *brokertest.Broker) (logs func(why string), giveUp func()) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	before, ended := len(b.Log()), make(chan error, 1)
	go func() { ended <- b.TryStart(ctx) }()
	logs = func(why string) {
		t.Helper()
		brokertest.Eventually(t, "the broker logs "+why, func() bool { return len(ended) > 0 || strings.Contains(b.Log()[before:], why) })
	}
	return logs, func() {
		t.Helper()
		cancel()
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Fatalf("the start of broker %d ended with %v", b.ID, err)
		}
	}
}

func TestClusterFormsOnceAndSurvivesAFullRestart(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, nil)
	id := c.Broker(1).Metadata().Image().ClusterID
	createOn(t, c.Broker(2), "t", 3)
	produceOne(t, c.Client(), "t", "kept")
	c.Stop()
	c.Start()
	for _, b := range c.Brokers {
		if got := b.Metadata().Image().ClusterID; got != id {
			t.Errorf("broker %d is in cluster %s, not %s", b.ID, got, id)
		}
	}
	wantQuorum(t, c.Broker(3), []int32{1, 2, 3}, nil)
	wantFirstRecord(t, c.Broker(3), "t", "kept")
	if log := c.Log(); strings.Contains(log, "level=ERROR") {
		t.Error("an error was logged")
	}
}

func TestClusterWaitsForAllItsBrokersBeforeItForms(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3, nil)
	c.Broker(1).Options.AdminListen = freeAddr(t)
	logs, giveUp := startWaiting(t, c.Broker(1))
	_, giveUpSecond := startWaiting(t, c.Broker(2))
	logs("node 3 at " + c.Broker(3).Options.Cluster.Listen)
	for route, want := range map[string]int{"/health": http.StatusOK, "/ready": http.StatusServiceUnavailable} {
		response, err := http.Get("http://" + c.Broker(1).Options.AdminListen + route)
		check(t, err)
		if check(t, response.Body.Close()); response.StatusCode != want {
			t.Errorf("%s answers %d", route, response.StatusCode)
		}
	}
	giveUp()
	giveUpSecond()
	c.Start()
}

func TestBrokersWithDifferentPeersFormNothing(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 2, nil)
	c.Broker(2).Options.Cluster.Voters[3] = freeAddr(t)
	logs, giveUp := startWaiting(t, c.Broker(1))
	_, giveUpSecond := startWaiting(t, c.Broker(2))
	logs("different ids in --peers")
	giveUp()
	giveUpSecond()
}

func TestLoneBrokerGrowsIntoACluster(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3, nil)
	seed := c.Broker(2) // not the lowest id, which would found an empty cluster
	id := runAlone(t, seed)
	c.Start()
	for _, b := range c.Brokers {
		if got := b.Metadata().Image().ClusterID; got != id {
			t.Errorf("broker %d is in cluster %s, not %s", b.ID, got, id)
		}
	}
	wantQuorum(t, seed, []int32{1, 2, 3}, nil)
	wantFirstRecord(t, c.Broker(1), "own", "from before")

	seed.Stop()
	createOn(t, c.Broker(3), "without-the-seed", 2)
}

// runAlone leaves b stopped, with a topic in a cluster of its own, whose id it returns.
func runAlone(t *testing.T, b *brokertest.Broker) string {
	t.Helper()
	flags := b.Options.Cluster
	b.Options.Cluster = server.ClusterOptions{}
	b.Restart()
	createOn(t, b, "own", 1)
	produceOne(t, b.Client(), "own", "from before")
	id := b.Metadata().Image().ClusterID
	b.Stop()
	b.Options.Cluster = flags
	return id
}

func TestBrokerOutsidePeersObservesAndMayReplaceAVoter(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, nil)
	extra := c.Add(nil)
	q := wantQuorum(t, extra, []int32{1, 2, 3}, []int32{4})
	if m := q.Observers[0]; q.Leader != c.Controller().ID || m.Address != extra.Options.Cluster.Listen || m.DirectoryID == [16]byte{} ||
		m.LogEndOffset < 1 || m.LogEndOffset > q.HighWatermark || m.LastFetch.IsZero() {
		t.Errorf("the quorum is %+v", q)
	}

	if err := extra.Metadata().Unregister(t.Context(), 3); err == nil || !strings.Contains(err.Error(), "stop it first") {
		t.Errorf("unregistering a running broker: %v", err)
	}
	c.Broker(3).Stop()
	check(t, extra.Metadata().Unregister(t.Context(), 3))
	wantQuorum(t, extra, []int32{1, 2}, []int32{4})

	extra.Stop()
	delete(extra.Options.Cluster.Voters, 3)
	extra.Options.Cluster.Voters[4] = extra.Options.Cluster.Listen
	c.Start(extra)
	wantQuorum(t, extra, []int32{1, 2, 4}, nil)
	c.Broker(1).Stop()
	createOn(t, extra, "t", 2)
}

func TestEachDiskInTurnIsWipedAndRefilled(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, nil)
	createOn(t, c.Broker(1), "t", 3)
	produceOne(t, c.Client(), "t", "kept")
	before := wantQuorum(t, c.Broker(1), []int32{1, 2, 3}, nil)
	for _, b := range c.Brokers {
		b.Wipe()
		c.Start(b)
		brokertest.Eventually(t, "it is in sync", func() bool { return len(b.Metadata().Image().Topic("t").Partitions[0].ISR) == 3 })
	}
	for i, m := range wantQuorum(t, c.Broker(1), []int32{1, 2, 3}, nil).Voters {
		if m.DirectoryID == before.Voters[i].DirectoryID {
			t.Errorf("broker %d votes under its old directory id", m.ID)
		}
	}
	wantFirstRecord(t, c.Broker(1), "t", "kept")
}

func TestWipedMajorityNeitherFormsAClusterNorErasesTheSurvivor(t *testing.T) {
	t.Parallel()
	// Broker 2 stops last, alone in sync. Only with a minimum of two may another replica lead once it is wiped.
	c := brokertest.StartCluster(t, 3, map[string]string{"min.insync.replicas": "2"})
	createOn(t, c.Broker(1), "t", 3)
	produceOne(t, c.Client(), "t", "kept")
	for _, id := range []int32{3, 1, 2} {
		c.Broker(id).Stop()
	}
	saved := c.Broker(1).Options.DataDir
	c.Broker(1).Options.DataDir = t.TempDir()
	c.Broker(2).Wipe()

	logs, giveUpFirst := startWaiting(t, c.Broker(1))
	_, giveUpSecond := startWaiting(t, c.Broker(2))
	logs("waiting for every broker in --peers")
	logs, giveUp := startWaiting(t, c.Broker(3))
	logs("node 2 has an empty data directory, and so no vote")
	giveUp()
	giveUpFirst()
	giveUpSecond()

	c.Broker(1).Options.DataDir = saved
	c.Start()
	wantFirstRecord(t, c.Broker(2), "t", "kept")
}

func TestStrangersAreRefused(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, nil)
	id := c.Broker(1).Metadata().Image().ClusterID
	third, own := c.Broker(3), c.Broker(3).Options
	third.Stop()

	third.Options.Cluster = server.ClusterOptions{}
	wantUntouchedRefusal(t, third, "belongs to a member of cluster "+id+", which cannot run alone")
	third.Options = own

	third.Options.DataDir = t.TempDir()
	other := runAlone(t, third)
	wantUntouchedRefusal(t, third, "belongs to cluster "+other+", unlike node 1")

	// Once more, now that the directory belongs to a member of that other cluster.
	third.Options.Cluster.Voters = map[int32]string{3: own.Cluster.Listen}
	third.Restart()
	third.Stop()
	third.Options.Cluster = own.Cluster
	wantUntouchedRefusal(t, third, "it belongs to another cluster, "+id)

	extra := c.NewBroker(nil)
	wantUntouchedRefusal(t, extra, "holds cluster "+runAlone(t, extra)+" from running alone")

	third.Options = own
	c.Start(third)
	wantQuorum(t, third, []int32{1, 2, 3}, nil)
}

func TestDuplicateIDIsRefused(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, nil)
	c.Add(nil)
	before := c.Controller().Metadata().Image().Brokers
	for _, original := range before {
		want := fmt.Sprintf("node id %d is taken by the broker that runs at %s", original.ID, original.ClusterAddr)
		twin := c.NewBroker(map[string]string{"node.id": strconv.Itoa(int(original.ID))})
		wantRefusal(t, twin, want)
		// Nor does it help to list its own address under that id.
		twin.Options.Cluster.Voters[original.ID] = twin.Options.Cluster.Listen
		wantRefusal(t, twin, want)
	}

	// A copy of a directory has the same directory id too.
	original := c.Broker(2)
	original.Stop()
	twin := c.NewBroker(map[string]string{"node.id": "2"})
	check(t, os.CopyFS(twin.Options.DataDir, os.DirFS(original.Options.DataDir)))
	c.Start(original)
	before = c.Controller().Metadata().Image().Brokers
	wantUntouchedRefusal(t, twin, "node id 2 is taken")
	twin.Options.Cluster.Voters[2] = twin.Options.Cluster.Listen
	wantUntouchedRefusal(t, twin, "node id 2 is taken")

	wantQuorum(t, original, []int32{1, 2, 3}, []int32{4})
	if after := c.Controller().Metadata().Image().Brokers; !reflect.DeepEqual(before, after) {
		t.Errorf("the brokers went from %+v to %+v", before, after)
	}
}

func TestEveryChangeWorksFromAFollowerWhichThenSeesIt(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, nil)
	ctx, via := t.Context(), c.Broker(c.Controller().ID%3+1).Metadata()

	results := via.CreateTopics(ctx, []cluster.NewTopic{
		{Name: "t", Partitions: 1, ReplicationFactor: 3, Configs: map[string]*string{"retention.ms": new("7")}}, {Name: "not \xff legal"},
	}, false)
	if made := results[0].Topic; made == nil || !reflect.DeepEqual(made, via.Image().Topic("t")) {
		t.Fatalf("created %+v, and the image has %+v", results[0], via.Image().Topic("t"))
	}
	if r := results[1]; r.Ref.Name != "not \xff legal" || errcode.Of(r.Err) != errcode.InvalidTopic {
		t.Errorf("result = %+v", r)
	}

	check(t, via.CreatePartitions(ctx, []cluster.Growth{{Topic: "t", Count: 2}}, false)[0])
	edit := cluster.Alteration{Resource: cluster.Resource{Scope: config.ScopeTopic, Name: "t"}, Replace: true}
	check(t, via.AlterSettings(ctx, []cluster.Alteration{edit}, false)[0])
	if got := via.Image().Topic("t"); len(got.Partitions) != 2 || len(got.Overrides) != 0 {
		t.Errorf("topic = %+v", got)
	}

	first, order := cluster.PartitionRef{Topic: "t"}, slices.Clone(via.Image().Topic("t").Partitions[0].Replicas)
	slices.Reverse(order)
	moved, err := via.Reassign(ctx, []cluster.Reassignment{{PartitionRef: first, Replicas: order}})
	check(t, err)
	elected, err := via.ElectLeaders(ctx, cluster.Election{Partitions: []cluster.PartitionRef{first, {Topic: "none"}}})
	check(t, err)
	if p := via.Image().Topic("t").Partitions[0]; p.Leader != order[0] || moved[0].Err != nil || errcode.Of(elected[1].Err) != errcode.UnknownTopicOrPartition {
		t.Errorf("partition = %+v after %v and %v", p, moved, elected)
	}

	if r := via.DeleteTopics(ctx, []cluster.TopicRef{cluster.Named("t")})[0]; r.Err != nil || r.Topic.ID != results[0].Topic.ID || via.Image().Topic("t") != nil {
		t.Errorf("result = %+v", r)
	}

	given := map[int64]bool{}
	for _, b := range c.Brokers {
		id, err := b.Metadata().NextProducerID(ctx)
		if check(t, err); given[id] {
			t.Errorf("producer id %d was given out twice", id)
		}
		given[id] = true
	}
}

func TestClusterRunsOverMutualTLS(t *testing.T) {
	t.Parallel()
	c, authority := brokertest.NewCluster(t, 3, nil), certstest.NewAuthority(t)
	for _, b := range c.Brokers {
		b.Options.Cluster.Stores = new(authority.Issue("broker", "127.0.0.1").Spec())
	}
	c.Start()
	createOn(t, c.Broker(3), "t", 3)
	produceOne(t, c.Client(), "t", "kept")
	c.Broker(c.Broker(3).Metadata().Image().Topic("t").Partitions[0].Leader).Stop()
	wantFirstRecord(t, c.Running()[0], "t", "kept")
}

func TestBadClusterFlags(t *testing.T) {
	for list, want := range map[string]string{
		"": "is not ID@HOST:PORT", "a:1": "is not ID@HOST:PORT", "1@a": "is not ID@HOST:PORT", "-1@a:1": "is not ID@HOST:PORT",
		"1@0.0.0.0:1": "can connect to", "1@a:1,1@b:1": "node 1 twice", "1@a:1,2@a:1": "both node 1 and node 2",
	} {
		if _, err := server.ParsePeers(list); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: error = %v, want %q", list, err, want)
		}
	}
	b := brokertest.NewCluster(t, 1, nil).Broker(1)
	own := b.Options.Cluster
	for want, options := range map[string]server.ClusterOptions{
		"need --peers":              {Listen: own.Listen},
		"needs --cluster-listen":    {Voters: map[int32]string{2: own.Listen}},
		"--cluster-advertise \"x\"": {Voters: own.Voters, Advertise: "x"},
		"is not on loopback":        {Voters: own.Voters, Listen: ":0"},
	} {
		b.Options.Cluster = options
		wantUntouchedRefusal(t, b, want)
	}
}
