package load

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	lengthBytes = 4
	// An answer starts with its length and its correlation id.
	answerHeaderBytes = 8
)

// kafkaVersions are those that the generator speaks: from Kafka 2.4's to the newest that name topics and not their ids.
var kafkaVersions = map[kmsg.Key]struct{ oldest, newest int16 }{
	kmsg.Produce: {7, 12}, kmsg.Fetch: {11, 12}, kmsg.ListOffsets: {2, 6}, kmsg.Metadata: {4, 9},
	kmsg.CreateTopics: {4, 5}, kmsg.DeleteTopics: {1, 5}, kmsg.SASLHandshake: {1, 1}, kmsg.SASLAuthenticate: {1, 1},
}

type kafkaDialect struct {
	*Workload
	versions map[kmsg.Key]int16
}

func newestKafka(w *Workload) *kafkaDialect {
	d := &kafkaDialect{w, map[kmsg.Key]int16{}}
	for key, spoken := range kafkaVersions {
		d.versions[key] = spoken.newest
	}
	return d
}

// reachKafka agrees on versions.
func reachKafka(ctx context.Context, w *Workload) (*kafkaDialect, error) {
	d := newestKafka(w)
	if w.at.Canned {
		return d, nil
	}
	var offered kmsg.ApiVersionsResponse
	if err := d.call(ctx, w.at.Addr, &kmsg.ApiVersionsRequest{}, &offered); err != nil {
		return nil, err
	}
	for _, api := range offered.ApiKeys {
		key := kmsg.Key(api.ApiKey)
		if spoken, used := kafkaVersions[key]; used {
			if d.versions[key] = min(spoken.newest, api.MaxVersion); d.versions[key] < max(spoken.oldest, api.MinVersion) {
				return nil, fmt.Errorf("the broker has versions %d to %d of %s, and the benchmark %d to %d",
					api.MinVersion, api.MaxVersion, key.Name(), spoken.oldest, spoken.newest)
			}
		}
	}
	return d, nil
}

var formatter = kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))

func (d *kafkaDialect) requestFrame(req kmsg.Request) []byte {
	req.SetVersion(d.versions[kmsg.Key(req.Key())])
	return formatter.AppendRequest(nil, req, 0)
}

// answerFrame encodes an answer with correlation id 0.
func (d *kafkaDialect) answerFrame(resp kmsg.Response) []byte {
	resp.SetVersion(d.versions[kmsg.Key(resp.Key())])
	headerBytes := answerHeaderBytes
	if resp.IsFlexible() {
		headerBytes++ // no tagged fields
	}
	frame := resp.AppendTo(make([]byte, headerBytes))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes))
	return frame
}

func (*kafkaDialect) frameSize(data []byte) (int, error) {
	if len(data) < lengthBytes {
		return 0, nil
	}
	size := lengthBytes + int(binary.BigEndian.Uint32(data))
	if size < answerHeaderBytes || size > maxAnswerBytes {
		return 0, fmt.Errorf("an answer claims to be %d bytes long: is this a Kafka port?", size)
	}
	return size, nil
}

func (d *kafkaDialect) decodeAnswer(frame []byte, into kmsg.Response) error {
	into.SetVersion(d.versions[kmsg.Key(into.Key())])
	body := kbin.Reader{Src: frame[answerHeaderBytes:]}
	if into.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	if err := into.ReadFrom(body.Src); err != nil {
		return fmt.Errorf("decode the answer to %s: %w", kmsg.NameForKey(into.Key()), err)
	}
	return nil
}

func (d *kafkaDialect) exchange(conn net.Conn, req kmsg.Request, resp kmsg.Response) error {
	if _, err := conn.Write(d.requestFrame(req)); err != nil {
		return err
	}
	frame, err := readFrame(conn, d, lengthBytes)
	if err != nil {
		return err
	}
	return d.decodeAnswer(frame, resp)
}

func (d *kafkaDialect) ask(ctx context.Context, addr string, req kmsg.Request, resp kmsg.Response) (net.Conn, error) {
	return d.at.converse(ctx, addr, func(conn net.Conn) error {
		if err := d.logIn(ctx, conn); err != nil {
			return err
		}
		return d.exchange(conn, req, resp)
	})
}

func (d *kafkaDialect) call(ctx context.Context, addr string, req kmsg.Request, resp kmsg.Response) error {
	return hangUp(d.ask(ctx, addr, req, resp))
}

func (d *kafkaDialect) connect(ctx context.Context, addr string, _ []int32) (net.Conn, error) {
	if d.at.Canned {
		return d.at.converse(ctx, addr, func(net.Conn) error { return nil })
	}
	return d.ask(ctx, addr, &kmsg.ApiVersionsRequest{}, &kmsg.ApiVersionsResponse{})
}

func textOf(message *string) string { return *cmp.Or(message, new("")) }

func (d *kafkaDialect) createTopic(ctx context.Context) error {
	topic := kmsg.CreateTopicsRequestTopic{
		Topic: d.topic, NumPartitions: int32(d.traffic.Partitions), ReplicationFactor: int16(cmp.Or(d.traffic.Replicas, -1)),
	}
	for name, value := range d.traffic.Settings {
		topic.Configs = append(topic.Configs, kmsg.CreateTopicsRequestTopicConfig{Name: name, Value: &value})
	}
	var resp kmsg.CreateTopicsResponse
	err := d.call(ctx, d.controller(ctx), &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMillis, Topics: []kmsg.CreateTopicsRequestTopic{topic}}, &resp)
	for _, topic := range resp.Topics {
		err = cmp.Or(err, refusal(topic.ErrorCode, textOf(topic.ErrorMessage)))
	}
	return err
}

func (d *kafkaDialect) deleteTopic(ctx context.Context) error {
	var resp kmsg.DeleteTopicsResponse
	err := d.call(ctx, d.controller(ctx), &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMillis, TopicNames: []string{d.topic}}, &resp)
	for _, topic := range resp.Topics {
		err = cmp.Or(err, refusal(topic.ErrorCode, textOf(topic.ErrorMessage)))
	}
	return err
}

// controller matters to a Kafka on ZooKeeper, where no other broker changes topics.
func (d *kafkaDialect) controller(ctx context.Context) string {
	var resp kmsg.MetadataResponse
	_ = d.call(ctx, d.at.Addr, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}, &resp) // the next request meets the same error
	return cmp.Or(addressIn(&resp, resp.ControllerID), d.at.Addr)
}

func addressIn(metadata *kmsg.MetadataResponse, broker int32) string {
	for _, b := range metadata.Brokers {
		if b.NodeID == broker {
			return net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port)))
		}
	}
	return ""
}

func (d *kafkaDialect) describe(ctx context.Context) (leaders []string, inSync bool, err error) {
	var resp kmsg.MetadataResponse
	if err := d.call(ctx, d.at.Addr, &kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &d.topic}}}, &resp); err != nil {
		return nil, false, err
	}
	if len(resp.Topics) != 1 {
		return nil, false, errors.New("the metadata is not that of the topic asked for")
	}
	partitions, inSync := resp.Topics[0].Partitions, true
	slices.SortFunc(partitions, func(a, b kmsg.MetadataResponseTopicPartition) int { return cmp.Compare(a.Partition, b.Partition) })
	for _, p := range partitions {
		leaders, inSync = append(leaders, addressIn(&resp, p.Leader)), inSync && len(p.ISR) == len(p.Replicas)
	}
	if slices.Contains(leaders, "") {
		return nil, false, kerr.LeaderNotAvailable
	}
	return leaders, inSync, refusal(resp.Topics[0].ErrorCode, "")
}

func (d *kafkaDialect) endOffsets(ctx context.Context, leader string, partitions []int32) ([]int64, error) {
	const latest = -1
	topic := kmsg.ListOffsetsRequestTopic{Topic: d.topic}
	for _, index := range partitions {
		topic.Partitions = append(topic.Partitions, kmsg.ListOffsetsRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1, Timestamp: latest})
	}
	var resp kmsg.ListOffsetsResponse
	if err := d.call(ctx, leader, &kmsg.ListOffsetsRequest{ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{topic}}, &resp); err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != len(partitions) {
		return nil, errWrongPartitions
	}
	offsets := make([]int64, len(partitions))
	for _, got := range resp.Topics[0].Partitions {
		at, asked := slices.BinarySearch(partitions, got.Partition)
		if !asked {
			return nil, errWrongPartitions
		}
		if offsets[at] = got.Offset; got.ErrorCode != 0 {
			return nil, refusal(got.ErrorCode, "")
		}
	}
	return offsets, nil
}
