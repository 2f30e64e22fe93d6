package load

import (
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

// CreateTopic makes the workload's topic with one replica, and returns once every partition is served.
func (w *Workload) CreateTopic(ctx context.Context, addr string) error {
	req := kmsg.NewPtrCreateTopicsRequest()
	req.Version, req.TimeoutMillis = 5, timeoutMillis
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: w.topic, NumPartitions: int32(w.traffic.Connections), ReplicationFactor: 1}}
	resp := kmsg.CreateTopicsResponse{Version: req.Version}
	err := call(ctx, addr, req, &resp)
	for _, topic := range resp.Topics {
		err = errors.Join(err, refusal(topic.ErrorCode, topic.ErrorMessage))
	}
	if err == nil {
		err = w.awaitLeaders(ctx, addr)
	}
	if err != nil {
		return fmt.Errorf("create topic %s: %w", w.topic, err)
	}
	return nil
}

func (w *Workload) awaitLeaders(ctx context.Context, addr string) error {
	deadline := time.Now().Add(stallTimeout)
	for {
		_, err := w.endOffsets(ctx, addr)
		if !kerr.IsRetriable(err) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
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
func (w *Workload) Verify(ctx context.Context, addr string, produced Result) error {
	endOffsets, err := w.endOffsets(ctx, addr)
	if err != nil {
		return fmt.Errorf("list end offsets: %w", err)
	}
	if !slices.Equal(endOffsets, produced.Partitions) {
		return fmt.Errorf("the partitions end at offsets %v, but %v records were acknowledged", endOffsets, produced.Partitions)
	}
	if _, err := w.Fetch(ctx, Endpoint{Addr: addr}, endOffsets, Limit{}); err != nil {
		return fmt.Errorf("read back: %w", err)
	}
	return nil
}

func (w *Workload) endOffsets(ctx context.Context, addr string) ([]int64, error) {
	const latest = -1
	offsets := make([]int64, w.traffic.Connections)
	topic := kmsg.ListOffsetsRequestTopic{Topic: w.topic}
	for partition := range offsets {
		wanted := kmsg.NewListOffsetsRequestTopicPartition()
		wanted.Partition, wanted.Timestamp = int32(partition), latest
		topic.Partitions = append(topic.Partitions, wanted)
	}
	req := kmsg.NewPtrListOffsetsRequest()
	req.Version, req.ReplicaID, req.Topics = 6, -1, []kmsg.ListOffsetsRequestTopic{topic}
	resp := kmsg.ListOffsetsResponse{Version: req.Version}
	if err := call(ctx, addr, req, &resp); err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(offsets) {
		return nil, errWrongPartitions
	}
	for _, got := range resp.Topics[0].Partitions {
		if err := refusal(got.ErrorCode, nil); err != nil {
			return nil, err
		}
		if got.Partition < 0 || int(got.Partition) >= len(offsets) {
			return nil, errWrongPartitions
		}
		offsets[got.Partition] = got.Offset
	}
	return offsets, nil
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
