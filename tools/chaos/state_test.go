//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"path/filepath"
	"reflect"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/segment"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
	"github.com/penstock-broker/penstock/tools/internal/history"
)

// A view is one broker's answer to Metadata.
type view struct {
	controller int32
	brokers    int
	partitions map[string]placement // by the name of the directory
}

type placement struct {
	leader, epoch    int32
	replicas, inSync []int32
}

func partitionName(topic string, index int32) string { return fmt.Sprint(topic, "-", index) }

func viewOf(b *harness.Process) (view, error) {
	const timeout = 2 * time.Second
	conn, err := net.DialTimeout("tcp", b.KafkaAddr, timeout)
	if err != nil {
		return view{}, err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(timeout)) // the exchange reports a connection that is gone
	response, err := harness.Exchange(conn, &kmsg.MetadataRequest{Version: 7})
	if err != nil {
		return view{}, err
	}
	metadata := response.(*kmsg.MetadataResponse)
	v := view{controller: metadata.ControllerID, brokers: len(metadata.Brokers), partitions: map[string]placement{}}
	for _, t := range metadata.Topics {
		for _, p := range t.Partitions {
			v.partitions[partitionName(*t.Topic, p.Partition)] = placement{p.Leader, p.LeaderEpoch, p.Replicas, p.ISR}
		}
	}
	return v, nil
}

// whole returns the view that all brokers share, if all are live and every replica is in sync.
func (c *cluster) whole() (view, error) {
	var first view
	for i, b := range c.brokers {
		v, err := viewOf(b)
		if i == 0 {
			first = v
		}
		switch {
		case err != nil:
			return v, fmt.Errorf("ask broker %d: %w", b.NodeID, err)
		case v.brokers != len(c.brokers):
			return v, fmt.Errorf("broker %d lists %d brokers", b.NodeID, v.brokers)
		case !reflect.DeepEqual(v, first):
			return v, fmt.Errorf("broker 1 has %+v, and broker %d has %+v", first, b.NodeID, v)
		}
	}
	for name, p := range first.partitions {
		if p.leader < 0 || len(p.inSync) < len(p.replicas) {
			return first, fmt.Errorf("%s is %+v", name, p)
		}
	}
	return first, nil
}

// await waits for a whole cluster that also passes the checks.
func (c *cluster) await(what string, checks ...func(view) error) (v view) {
	c.t.Helper()
	fixture.Eventually(c.t, what, func() (err error) {
		c.checkAlive()
		v, err = c.whole()
		for _, check := range checks {
			if err == nil {
				err = check(v)
			}
		}
		return err
	})
	return v
}

// checkReplicas compares the files of every partition, the internal ones too.
// The coordinators still write now and then, so a difference must last to count.
func (c *cluster) checkReplicas() {
	c.t.Helper()
	var err error
	for began := time.Now(); time.Since(began) < 10*detection; {
		err = nil
		for name, p := range c.await("the replicas to be in sync").partitions {
			err = errors.Join(err, c.compareReplicas(name, p.replicas))
		}
		if err == nil {
			return
		}
	}
	c.t.Errorf("the logs are wrong:\n%v", err)
}

func (c *cluster) compareReplicas(partition string, replicas []int32) error {
	stored := map[int32][]history.Batch{}
	for _, id := range replicas {
		files, err := filepath.Glob(filepath.Join(c.brokers.Node(id).DataDir, partition, "*.log"))
		var batches []history.Batch
		for _, file := range files {
			err = errors.Join(err, segment.ScanFile(file, func(_ int64, b batch.Batch) error {
				batches = append(batches, history.Batch{BaseOffset: b.BaseOffset(), LeaderEpoch: b.LeaderEpoch(), Checksum: crc32.ChecksumIEEE(b)})
				return nil
			}))
		}
		if err != nil {
			return err
		}
		stored[id] = batches
	}
	return history.CheckReplicas(partition, stored)
}
