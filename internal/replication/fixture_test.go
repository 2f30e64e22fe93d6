package replication_test

import (
	"bytes"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/brokertest"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/segment"
)

// rig is three brokers. Whatever reaches the cluster port of broker 1 passes through the valve.
type rig struct {
	*testing.T
	*brokertest.Cluster
	valve *valve
}

func newRig(t *testing.T, settings map[string]string, own ...map[string]string) *rig {
	r := &rig{T: t, Cluster: brokertest.NewCluster(t, 3, settings, own...)}
	r.valve = newValve(t, r.Broker(1).Options.Cluster.Listen)
	for _, b := range r.Brokers {
		b.Options.Cluster.Voters[1] = r.valve.Addr().String()
	}
	r.Start()
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// topic makes one with the same replicas for each of its partitions. configs are keys and values in turn.
func (r *rig) topic(partitions int32, replicas []int32, configs ...string) brokertest.Topic {
	r.Helper()
	wanted := cluster.NewTopic{Name: brokertest.UniqueName("topic"), Partitions: -1, ReplicationFactor: -1, Configs: map[string]*string{}}
	for index := range partitions {
		wanted.Assignments = append(wanted.Assignments, cluster.Assignment{Partition: index, Replicas: replicas})
	}
	for i := 0; i < len(configs); i += 2 {
		wanted.Configs[configs[i]] = &configs[i+1]
	}
	result := r.Running()[0].Metadata().CreateTopics(r.Context(), []cluster.NewTopic{wanted}, false)[0]
	r.must(result.Err)
	topic := brokertest.Topic{Name: wanted.Name, ID: result.Topic.ID}
	r.await(topic, "the topic exists", func(*cluster.Partition) bool { return true })
	return topic
}

// await waits until every running broker has the condition hold for each of the topic's partitions.
func (r *rig) await(topic brokertest.Topic, what string, holds func(*cluster.Partition) bool) {
	r.Helper()
	for _, b := range r.Running() {
		brokertest.Eventually(r.T, what, func() bool {
			known := b.Metadata().Image().TopicByID(topic.ID)
			return known != nil && !slices.ContainsFunc(known.Partitions, func(p cluster.Partition) bool { return !holds(&p) })
		})
	}
}

func (r *rig) awaitISR(topic brokertest.Topic, ids ...int32) {
	r.Helper()
	r.await(topic, "the ISR is as expected", func(p *cluster.Partition) bool { return slices.Equal(slices.Sorted(slices.Values(p.ISR)), ids) })
}

// move gives every partition of the topic new replicas, and does not wait.
func (r *rig) move(topic brokertest.Topic, replicas ...int32) {
	r.Helper()
	metadata := r.Running()[0].Metadata()
	var moves []cluster.Reassignment
	for index := range metadata.Image().TopicByID(topic.ID).Partitions {
		moves = append(moves, cluster.Reassignment{PartitionRef: cluster.PartitionRef{Topic: topic.Name, Partition: int32(index)}, Replicas: replicas})
	}
	results, err := metadata.Reassign(r.Context(), moves)
	r.must(err)
	r.must(results[0].Err)
}

// lead makes the first of replicas, which must be those of the topic, its leader.
func (r *rig) lead(topic brokertest.Topic, replicas ...int32) {
	r.Helper()
	r.move(topic, replicas...)
	_, err := r.Running()[0].Metadata().ElectLeaders(r.Context(), cluster.Election{All: true})
	r.must(err)
	r.await(topic, "the leader has changed", func(p *cluster.Partition) bool { return p.Leader == replicas[0] })
}

// stored returns the batches that a broker has on disk for one partition.
func (r *rig) stored(id int32, topic brokertest.Topic) (all []byte) {
	paths, _ := filepath.Glob(filepath.Join(r.Broker(id).DataDir, topic.Name+"-0", "*.log"))
	for _, path := range paths {
		_ = segment.ScanFile(path, func(_ int64, b batch.Batch) error { // a write may be under way
			all = append(all, b...)
			return nil
		})
	}
	return all
}

func (r *rig) awaitSameLogs(topic brokertest.Topic, ids ...int32) {
	r.Helper()
	for _, id := range ids[1:] {
		brokertest.Eventually(r.T, "the logs are the same", func() bool { return bytes.Equal(r.stored(id, topic), r.stored(ids[0], topic)) })
	}
}

func (r *rig) hasDirectory(id int32, topic brokertest.Topic) bool {
	_, err := os.Stat(filepath.Join(r.Broker(id).DataDir, topic.Name+"-0"))
	return err == nil
}

func (r *rig) wantCode(what string, got int16, want errcode.Code) {
	r.Helper()
	if errcode.Code(got) != want {
		r.Fatalf("%s: got %v, want %v", what, errcode.Code(got), want)
	}
}

func (r *rig) wantValues(conn *brokertest.Conn, topic brokertest.Topic, want ...string) {
	r.Helper()
	brokertest.Eventually(r.T, "the records can be read", func() bool {
		return slices.Equal(conn.Values(conn.Fetch(topic, 0).RecordBatches), want)
	})
}

func produceRequest(topic brokertest.Topic, acks int16, value string) *kmsg.ProduceRequest {
	request := topic.ProduceRequest(13, brokertest.Batch(batch.Options{}, value))
	request.Acks = acks
	return request
}

func produce(conn *brokertest.Conn, request *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	return brokertest.Do[*kmsg.ProduceResponse](conn, request).Topics[0].Partitions[0]
}

// valve is a proxy that can hold back what a leader sends its followers, while raft and calls pass.
type valve struct {
	net.Listener
	shut sync.RWMutex
	open func()
}

func newValve(t *testing.T, target string) *valve {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	v := &valve{Listener: listener, open: func() {}}
	t.Cleanup(func() {
		v.open()
		_ = listener.Close()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go v.relay(near, target)
		}
	}()
	return v
}

func (v *valve) close() {
	v.shut.Lock()
	v.open = sync.OnceFunc(v.shut.Unlock)
}

func (v *valve) relay(near net.Conn, target string) {
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	buffer := make([]byte, 64<<10)
	n, _ := near.Read(buffer)
	replica := bytes.Contains(buffer[:n], []byte("replica"))
	_, _ = far.Write(buffer[:n])
	go func() {
		_, _ = io.Copy(far, near)
		_ = far.Close()
	}()
	for err == nil {
		if n, err = far.Read(buffer); replica {
			v.shut.RLock()
			v.shut.RUnlock() //nolint:staticcheck // it only waits for the valve to open
		}
		_, _ = near.Write(buffer[:n])
	}
}
