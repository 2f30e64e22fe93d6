package conformance

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/harness"
)

const maxReplicationFactor = 3

type versionRange struct{ min, max int16 }

func (r versionRange) String() string {
	if r.min == r.max {
		return fmt.Sprint(r.min)
	}
	return fmt.Sprintf("%d-%d", r.min, r.max)
}

func (r versionRange) within(other versionRange) versionRange {
	return versionRange{max(r.min, other.min), min(r.max, other.max)}
}

// cluster is one side of the comparison.
type cluster struct {
	id      string
	brokers []kmsg.MetadataResponseBroker // by id
	ranges  map[kmsg.Key]versionRange

	// lags is set if a change of metadata takes effect some time after its answer.
	lags bool
	// shared is set if the cluster outlives the run, so scenarios delete their topics.
	shared bool
	// processes are those of a cluster that is not shared, and stopped is the id of one that a scenario has stopped.
	processes harness.Cluster
	stopped   int32
	// guarded takes this cluster's place in guarded scenarios: it has an authorizer and SASL listeners.
	guarded *cluster
	// tamper, if set, edits each compared answer.
	tamper func(kmsg.Response)

	beacon struct {
		sync.Mutex
		topic string
		value atomic.Int64
	}
	// verifying admits one transactional write at a time. Kafka checks those
	// that coincide in one go, and picks all their error codes by one's version.
	verifying sync.Mutex
}

// discover asks any one broker about its cluster.
func discover(ctx context.Context, addr string) (*cluster, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	c, err := dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	versions, metadata := &kmsg.ApiVersionsResponse{}, &kmsg.MetadataResponse{Version: 4}
	if _, err := c.receive(c.send(defaultClientID, &kmsg.ApiVersionsRequest{}), versions); err != nil {
		return nil, err
	}
	if _, err := c.receive(c.send(defaultClientID, &kmsg.MetadataRequest{Version: 4, Topics: []kmsg.MetadataRequestTopic{}}), metadata); err != nil {
		return nil, err
	}
	if metadata.ClusterID == nil || len(metadata.Brokers) == 0 {
		return nil, fmt.Errorf("%s names no cluster or no broker", addr)
	}
	found := &cluster{id: *metadata.ClusterID, brokers: metadata.Brokers, ranges: map[kmsg.Key]versionRange{}, lags: len(metadata.Brokers) > 1}
	slices.SortFunc(found.brokers, func(a, b kmsg.MetadataResponseBroker) int { return cmp.Compare(a.NodeID, b.NodeID) })
	for _, api := range versions.ApiKeys {
		found.ranges[kmsg.Key(api.ApiKey)] = versionRange{api.MinVersion, api.MaxVersion}
	}
	return found, nil
}

func (c *cluster) broker(id int32) (kmsg.MetadataResponseBroker, bool) {
	for _, b := range c.brokers {
		if b.NodeID == id {
			return b, true
		}
	}
	return kmsg.MetadataResponseBroker{}, false
}

// home leads the partitions that scenarios set up, and takes what any broker can answer.
func (c *cluster) home() int32 { return c.brokers[0].NodeID }

// other returns some broker but the given one.
func (c *cluster) other(id int32) int32 {
	if id == c.home() {
		return c.brokers[1].NodeID
	}
	return c.home()
}

// replicas starts with home, so that one request can name several partitions
// and get the same answer from clusters that would have placed them differently.
func (c *cluster) replicas() (ids []int32) {
	for _, b := range c.brokers[:min(len(c.brokers), maxReplicationFactor)] {
		ids = append(ids, b.NodeID)
	}
	return ids
}

// addr is that of the plaintext listener if listener is empty.
func (c *cluster) addr(id int32, listener string) string {
	b, live := c.broker(id)
	if !live {
		b = c.brokers[0]
	}
	if listener != "" {
		return c.processes.Node(b.NodeID).Listeners[listener]
	}
	return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
}
