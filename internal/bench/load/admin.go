package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// CreateTopic makes the workload's topic with a replica on each broker, and returns once every partition is served.
// The addresses are those of brokers 1, 2 and so on. In a cluster the topic has min.insync.replicas=2 and is primed.
func (w *Workload) CreateTopic(ctx context.Context, addrs []string) (Endpoint, error) {
	to := Endpoint{Addr: addrs[0], Leaders: addrs}
	topic := kmsg.CreateTopicsRequestTopic{Topic: w.topic, NumPartitions: -1, ReplicationFactor: -1}
	for partition := range w.traffic.Connections {
		assignment := kmsg.CreateTopicsRequestTopicReplicaAssignment{Partition: int32(partition)}
		for i := range addrs {
			assignment.Replicas = append(assignment.Replicas, int32((partition+i)%len(addrs)+1))
		}
		topic.ReplicaAssignment = append(topic.ReplicaAssignment, assignment)
	}
	if len(addrs) > 1 {
		topic.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: "min.insync.replicas", Value: new("2")}}
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.TimeoutMillis, req.Topics = 5, timeoutMillis, []kmsg.CreateTopicsRequestTopic{topic}
	err := retry(func() error {
		resp := kmsg.CreateTopicsResponse{Version: req.Version}
		err := call(ctx, to.Addr, req, &resp)
		for _, topic := range resp.Topics {
			if topic.ErrorCode != kerr.TopicAlreadyExists.Code { // from an attempt that timed out
				err = errors.Join(err, refusal(topic.ErrorCode, topic.ErrorMessage))
			}
		}
		return err
	})
	if err == nil {
		err = retry(func() error {
			_, err := w.endOffsets(ctx, to)
			return cmp.Or(err, w.checkInSync(ctx, to))
		})
	}
	if err == nil && len(addrs) > 1 {
		err = w.prime(ctx, to)
	}
	if err != nil {
		return to, fmt.Errorf("create topic %s: %w", w.topic, err)
	}
	return to, nil
}

func retry(attempt func() error) error {
	deadline := time.Now().Add(stallTimeout)
	for {
		err := attempt()
		if !kerr.IsRetriable(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// checkInSync fails if a replica has been left behind, which would make the others' work lighter.
func (w *Workload) checkInSync(ctx context.Context, at Endpoint) error {
	if len(at.Leaders) < 2 {
		return nil
	}
	req := &kmsg.MetadataRequest{Version: 9, Topics: []kmsg.MetadataRequestTopic{{Topic: &w.topic}}}
	resp := kmsg.MetadataResponse{Version: req.Version}
	if err := call(ctx, at.Addr, req, &resp); err != nil {
		return err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != w.traffic.Connections {
		return kerr.UnknownTopicOrPartition
	}
	for _, p := range resp.Topics[0].Partitions {
		if len(p.ISR) != len(at.Leaders) {
			return fmt.Errorf("partition %d is in sync only on %v: %w", p.Partition, p.ISR, kerr.NotEnoughReplicas)
		}
	}
	return nil
}

// DeleteTopic removes the workload's topic.
func (w *Workload) DeleteTopic(ctx context.Context, addr string) error {
	req := kmsg.NewPtrDeleteTopicsRequest()
	req.Version, req.TimeoutMillis, req.TopicNames = 5, timeoutMillis, []string{w.topic}
	resp := kmsg.DeleteTopicsResponse{Version: req.Version}
	err := call(ctx, addr, req, &resp)
	for _, topic := range resp.Topics {
		err = errors.Join(err, refusal(topic.ErrorCode, topic.ErrorMessage))
	}
	if err != nil {
		return fmt.Errorf("delete topic %s: %w", w.topic, err)
	}
	return nil
}

// Verify checks that a broker holds what it acknowledged and no more, and reads all of it back.
func (w *Workload) Verify(ctx context.Context, at Endpoint, produced Result) error {
	endOffsets, err := w.endOffsets(ctx, at)
	if err != nil {
		return fmt.Errorf("list end offsets: %w", err)
	}
	acknowledged := slices.Clone(produced.Partitions)
	for partition := range acknowledged {
		acknowledged[partition] += int64(w.primed * w.traffic.RecordsPerBatch)
	}
	if !slices.Equal(endOffsets, acknowledged) {
		return fmt.Errorf("the partitions end at offsets %v, but %v records were acknowledged", endOffsets, acknowledged)
	}
	if _, err := w.Fetch(ctx, at, endOffsets, Limit{}); err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	return w.checkInSync(ctx, at)
}

func (w *Workload) endOffsets(ctx context.Context, at Endpoint) ([]int64, error) {
	offsets := make([]int64, w.traffic.Connections)
	for partition := range offsets {
		var err error
		if offsets[partition], err = w.endOffset(ctx, at.leaderOf(partition), int32(partition)); err != nil {
			return nil, err
		}
	}
	return offsets, nil
}

func (w *Workload) endOffset(ctx context.Context, addr string, partition int32) (int64, error) {
	const latest = -1
	wanted := kmsg.NewListOffsetsRequestTopicPartition()
	wanted.Partition, wanted.Timestamp = partition, latest
	topic := kmsg.ListOffsetsRequestTopic{Topic: w.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{wanted}}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.ReplicaID, req.Topics = 6, -1, []kmsg.ListOffsetsRequestTopic{topic}
	resp := kmsg.ListOffsetsResponse{Version: req.Version}
	if err := call(ctx, addr, req, &resp); err != nil {
		return 0, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 || resp.Topics[0].Partitions[0].Partition != partition {
		return 0, errWrongPartitions
	}
	got := resp.Topics[0].Partitions[0]
	return got.Offset, refusal(got.ErrorCode, nil)
}

// call makes one request on a connection of its own, so that nothing stays open to disturb a measurement.
func call(ctx context.Context, addr string, req kmsg.Request, resp kmsg.Response) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeout)
	defer cancel()
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()

	if _, err := conn.Write(requestFrame(req, 0)); err != nil {
		return err
	}
	var length [lengthBytes]byte
	if _, err := io.ReadFull(conn, length[:]); err != nil {
		return err
	}
	size, err := answerSize(length[:])
	if err != nil {
		return err
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(conn, frame[lengthBytes:]); err != nil {
		return err
	}
	return decodeAnswer(frame, 0, resp)
}
