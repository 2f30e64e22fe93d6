package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/penstock-broker/penstock/codec/native"
)

// opensPerWrite keeps a run of Open requests and their answers within the sockets' buffers.
const opensPerWrite = 256

// nativeDialect names each of a connection's partitions by its position, which is its handle.
type nativeDialect struct{ *Workload }

func (*nativeDialect) frameSize(data []byte) (int, error) {
	if len(data) < native.HeaderBytes {
		return 0, nil
	}
	size := native.HeaderBytes + int(native.DecodeHeader(data).PayloadBytes)
	if size > maxAnswerBytes {
		return 0, fmt.Errorf("an answer claims to be %d bytes long", size)
	}
	return size, nil
}

// openFrame returns a frame's payload, or the failure that it is.
func openFrame(frame []byte) (native.Header, []byte, error) {
	header, payload := native.DecodeHeader(frame), frame[native.HeaderBytes:]
	if !header.Failed() {
		return header, payload, nil
	}
	var failure native.Failure
	if err := native.Decode(payload, &failure); err != nil {
		return header, nil, err
	}
	return header, nil, cmp.Or(refusal(failure.Code, failure.Message), error(kerr.UnknownServerError))
}

// isDelay reports whether a frame only says that a quota holds the connection up, which the figures show anyway.
func isDelay(frame []byte) bool { return native.DecodeHeader(frame).Opcode == native.OpDelay }

// exchange sends requests of one kind together, and decodes each answer into the same place.
func (d *nativeDialect) exchange(conn net.Conn, frames []byte, op native.Opcode, answer native.Message, requests ...native.Message) (err error) {
	for _, request := range requests {
		if frames, err = native.AppendFrame(frames, op, 0, request); err != nil {
			return err
		}
	}
	if _, err := conn.Write(frames); err != nil {
		return err
	}
	if op == native.OpHello {
		magic := make([]byte, len(native.Magic))
		if _, err := io.ReadFull(conn, magic); err != nil || string(magic) != native.Magic {
			return errors.New("the answer to Hello is not one: is this a native port?")
		}
	}
	for range requests {
		frame, err := readFrame(conn, d, native.HeaderBytes)
		for err == nil && isDelay(frame) {
			frame, err = readFrame(conn, d, native.HeaderBytes)
		}
		if err == nil {
			_, frame, err = openFrame(frame)
		}
		if err := cmp.Or(err, native.Decode(frame, answer)); err != nil {
			return err
		}
	}
	return nil
}

func (d *nativeDialect) greet(ctx context.Context, addr string, then func(net.Conn, *native.Welcome) error) (net.Conn, error) {
	return d.at.converse(ctx, addr, func(conn net.Conn) error {
		var welcome native.Welcome
		hello := &native.Hello{MinVersion: native.Version, MaxVersion: native.Version, ClientID: clientID}
		if err := d.exchange(conn, []byte(native.Magic), native.OpHello, &welcome, hello); err != nil {
			return err
		}
		if err := d.logIn(ctx, conn, &welcome); err != nil {
			return err
		}
		return then(conn, &welcome)
	})
}

func (d *nativeDialect) call(ctx context.Context, addr string, op native.Opcode, request, answer native.Message) (brokerID int32, err error) {
	err = hangUp(d.greet(ctx, addr, func(conn net.Conn, welcome *native.Welcome) error {
		brokerID = welcome.BrokerID
		return d.exchange(conn, nil, op, answer, request)
	}))
	return brokerID, err
}

func (d *nativeDialect) connect(ctx context.Context, addr string, partitions []int32) (net.Conn, error) {
	return d.greet(ctx, addr, func(conn net.Conn, welcome *native.Welcome) error {
		if len(partitions) > int(welcome.MaxHandles) {
			return fmt.Errorf("a connection would have %d partitions, and the broker allows %d", len(partitions), welcome.MaxHandles)
		}
		opens := make([]native.Message, len(partitions))
		for handle, index := range partitions {
			opens[handle] = &native.Open{Handle: native.Handle(handle), Topic: d.topic, Partition: index, LeaderEpoch: -1}
		}
		for some := range slices.Chunk(opens, opensPerWrite) {
			if err := d.exchange(conn, nil, native.OpOpen, &native.Opened{}, some...); err != nil {
				return err
			}
		}
		return nil
	})
}

func (d *nativeDialect) createTopic(ctx context.Context) error {
	request := &native.CreateTopic{
		Name: d.topic, Partitions: int32(d.traffic.Partitions), ReplicationFactor: int16(cmp.Or(d.traffic.Replicas, -1)), TimeoutMillis: timeoutMillis,
	}
	for name, value := range d.traffic.Settings {
		request.Settings = append(request.Settings, native.Setting{Name: name, Value: value})
	}
	var created native.Topic
	_, err := d.call(ctx, d.at.Addr, native.OpCreateTopic, request, &created)
	return cmp.Or(err, refusal(created.Outcome.Code, created.Outcome.Message))
}

func (d *nativeDialect) deleteTopic(ctx context.Context) error {
	_, err := d.call(ctx, d.at.Addr, native.OpDeleteTopic, &native.DeleteTopic{Name: d.topic, TimeoutMillis: timeoutMillis}, &native.Empty{})
	return err
}

func (d *nativeDialect) describe(ctx context.Context) (leaders []string, inSync bool, err error) {
	var metadata native.Metadata
	asked, err := d.call(ctx, d.at.Addr, native.OpMetadata, &native.MetadataQuery{Topics: []string{d.topic}}, &metadata)
	if err != nil {
		return nil, false, err
	}
	if len(metadata.Topics) != 1 {
		return nil, false, errors.New("the metadata is not that of the topic asked for")
	}
	addresses := map[int32]string{}
	for _, b := range metadata.Brokers {
		addresses[b.ID] = net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
	}
	addresses[asked] = d.at.Addr // which may be a Unix socket
	topic, inSync := metadata.Topics[0], true
	for _, p := range topic.Partitions {
		leaders, inSync = append(leaders, addresses[p.Leader]), inSync && len(p.InSync) == len(p.Replicas)
	}
	if slices.Contains(leaders, "") {
		return nil, false, kerr.LeaderNotAvailable
	}
	return leaders, inSync, refusal(topic.Outcome.Code, topic.Outcome.Message)
}

func (d *nativeDialect) endOffsets(ctx context.Context, leader string, partitions []int32) (offsets []int64, err error) {
	const perRequest = 2000
	for some := range slices.Chunk(partitions, perRequest) {
		var request native.OffsetQueries
		for _, index := range some {
			request.Queries = append(request.Queries, native.OffsetQuery{
				TopicPartition: native.TopicPartition{Topic: d.topic, Partition: index}, LeaderEpoch: -1, TimestampMillis: native.Latest,
			})
		}
		var found native.FoundOffsets
		if _, err := d.call(ctx, leader, native.OpListOffsets, &request, &found); err != nil {
			return nil, err
		}
		for _, got := range found.Offsets {
			if offsets = append(offsets, got.Offset); got.Outcome.Code != 0 {
				return nil, refusal(got.Outcome.Code, got.Outcome.Message)
			}
		}
	}
	if len(offsets) != len(partitions) {
		return nil, errWrongPartitions
	}
	return offsets, nil
}
