package profile

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/harness/disktest"
	"github.com/penstock-broker/penstock/internal/profile/report"
)

// stallTime is how long a test holds up a disk.
const stallTime = 200 * time.Millisecond

// stallingDisk is a file system whose image lies on another. Freezing that one
// holds up its writes to the device, and nothing else.
type stallingDisk struct {
	dir     string
	beneath *os.File
}

// within makes its temporary directories in dir.
type within struct {
	testing.TB
	dir string
}

func (w within) TempDir() string { return w.dir }

func mountStallingDisk(t *testing.T) stallingDisk {
	t.Helper()
	requireProbes(t)
	outer := disktest.Mount(t, 512<<20)
	beneath, err := os.Open(outer)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = beneath.Close() })
	return stallingDisk{dir: disktest.Mount(within{t, outer}, 256<<20), beneath: beneath}
}

// during runs work while the disk stalls for stallTime.
func (d stallingDisk) during(t *testing.T, work func()) {
	t.Helper()
	const freeze, thaw = 0xc0045877, 0xc0045878 // FIFREEZE and FITHAW
	if err := unix.IoctlSetInt(int(d.beneath.Fd()), freeze, 0); err != nil {
		t.Fatal(err)
	}
	thawed := make(chan error)
	time.AfterFunc(stallTime, func() { thawed <- unix.IoctlSetInt(int(d.beneath.Fd()), thaw, 0) })
	defer func() {
		if err := <-thawed; err != nil {
			t.Error(err)
		}
	}()
	work()
}

func startOn(t *testing.T, dir string) *brokertest.Broker {
	t.Helper()
	b := brokertest.StartPenstock(t, nil)
	b.Options.DataDir = dir
	b.Restart()
	return b
}

// profileOne returns the one request of a kind that send makes.
func profileOne(t *testing.T, protocol, operation string, send func()) report.SlowRequest {
	t.Helper()
	s := profileSelf(t)
	defer s.Close()
	send()
	var found int
	r := await(t, s, "the request", func(r *report.Report) bool {
		found = slices.IndexFunc(r.Slow.Requests, func(slow report.SlowRequest) bool { return slow.Protocol == protocol && slow.Operation == operation })
		return found >= 0
	})
	t.Logf("%+v", r.Slow.Requests[found])
	return r.Slow.Requests[found]
}

func timeIn(request report.SlowRequest, stage report.Stage) (sum time.Duration) {
	for _, s := range request.Stages {
		if s.Stage == stage {
			sum += s.Time
		}
	}
	return sum
}

// producers returns a way to write one record with acks=all for each protocol.
func producers(t *testing.T, b *brokertest.Broker, topic brokertest.Topic) map[string]func() {
	conn, nativeConn := b.Dial(), b.DialNative()
	brokertest.Eventually(t, "the topic takes records", func() bool { return conn.Produce(topic, batchOf(10)).ErrorCode == 0 })
	nativeConn.Open(0, topic.Name, 0)
	return map[string]func(){
		report.Kafka:  func() { conn.Append(topic, "value") },
		report.Native: func() { nativeConn.Produce(native.Produce{Acks: native.AckAll, Batch: batchOf(10)}) },
	}
}

func TestSlowSyncIsBlamed(t *testing.T) {
	disk := mountStallingDisk(t)
	b := startOn(t, disk.dir)
	topic := b.CreateTopic(1, "flush.messages", "1")
	for protocol, produce := range producers(t, b, topic) {
		bestOf(t, protocol, func() bool {
			slow := profileOne(t, protocol, "Produce", func() { disk.during(t, produce) })
			return slow.Stage == report.SyncWait && timeIn(slow, report.SyncWait) > stallTime*3/4 && slow.Cause == "" &&
				slow.Topic == topic.Name && slow.ClientID == brokertest.ClientID
		})
	}
}

func TestSlowReplicaIsToldFromSlowSync(t *testing.T) {
	disk := mountStallingDisk(t)
	cluster := brokertest.NewCluster(t, 1, nil)
	follower := cluster.NewBroker(nil)
	follower.Options.DataDir = disk.dir
	cluster.Start()
	leader, name, one := cluster.Broker(1), brokertest.UniqueName("topic"), "1"
	created := brokertest.Do[*kmsg.CreateTopicsResponse](leader.Dial(), &kmsg.CreateTopicsRequest{Version: 7, TimeoutMillis: 30_000, Topics: []kmsg.CreateTopicsRequestTopic{{
		Topic: name, NumPartitions: -1, ReplicationFactor: -1,
		ReplicaAssignment: []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Replicas: []int32{1, 2}}},
		Configs:           []kmsg.CreateTopicsRequestTopicConfig{{Name: "flush.messages", Value: &one}},
	}}})
	for protocol, produce := range producers(t, leader, brokertest.Topic{Name: name, ID: created.Topics[0].TopicID}) {
		bestOf(t, protocol, func() bool {
			slow := profileOne(t, protocol, "Produce", func() { disk.during(t, produce) })
			return slow.Stage == report.ReplicaWait && timeIn(slow, report.SyncWait) > 0 && slow.Total > stallTime*3/4
		})
		if slow := profileOne(t, "replica", "Fetch", func() { produce(); produce() }); timeIn(slow, report.Write) == 0 || slow.Topic != name {
			t.Errorf("the follower's fetch is %+v", slow)
		}
	}
}

func TestColdReadIsBlamed(t *testing.T) {
	requireProbes(t)
	dir := disktest.Mount(t, 64<<20)
	b := startOn(t, dir)
	topic, conn, nativeConn := b.CreateTopic(1, "segment.bytes", "1048576", "flush.messages", "1"), b.Dial(), b.DialNative()
	for _, valueBytes := range []int{10, 900 << 10, 900 << 10} { // the first segment is sealed
		conn.Produce(topic, batchOf(valueBytes))
	}
	nativeConn.Open(0, topic.Name, 0)
	first := topic.FetchRequest(12, 0)
	first.MaxBytes = 1
	for protocol, fetch := range map[string]func(){
		report.Kafka:  func() { brokertest.Do[*kmsg.FetchResponse](conn, first) },
		report.Native: func() { nativeConn.Await(nativeConn.Send(native.OpFetch, &native.Read{LastEpoch: -1, Bytes: 1})) },
	} {
		bestOf(t, protocol, func() bool {
			evict(t, filepath.Join(dir, topic.Name+"-0", "00000000000000000000.log"))
			return profileOne(t, protocol, "Fetch", fetch).Stage == report.ColdRead
		})
		if warm := profileOne(t, protocol, "Fetch", fetch); timeIn(warm, report.ColdRead) != 0 {
			t.Errorf("a read from the page cache is %+v", warm)
		}
	}
}

func evict(t *testing.T, path string) {
	t.Helper()
	file, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
		t.Fatal(err)
	}
}
