package cluster

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/penstock-broker/penstock/internal/quota"
)

// A raft entry and the state in a snapshot are both a sealed JSON array of records:
//
//	CRC-32C of the rest (4 bytes, big endian) | version (1 byte) | JSON
//
// The format is kept for ever. It grows by new records and new fields, and a
// reader refuses those that it does not know rather than apply half of a change.
const (
	recordVersion = 1
	checksumBytes = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Record is what the Controller returns for its driver to commit.
type Record = record

// record is one decision of the controller. Exactly one field is set.
// Applying a record again does no harm, so one of unknown fate can be resent.
type record struct {
	BrokerStarted       *brokerRecord       `json:"broker_started,omitempty"`
	BrokerChanged       *brokerChangeRecord `json:"broker_changed,omitempty"`
	BrokerRemoved       *brokerChangeRecord `json:"broker_removed,omitempty"`
	LastBrokerEpoch     *int64              `json:"last_broker_epoch,omitempty"`
	TopicCreated        *topicRecord        `json:"topic_created,omitempty"`
	TopicDeleted        *storedID           `json:"topic_deleted,omitempty"`
	PartitionsAdded     *growthRecord       `json:"partitions_added,omitempty"`
	PartitionsChanged   *changeRecord       `json:"partitions_changed,omitempty"`
	SettingsReplaced    *settingsRecord     `json:"settings_replaced,omitempty"`
	ProducerIDsReserved *int64              `json:"producer_ids_reserved_below,omitempty"`
	UserReplaced        *User               `json:"user_replaced,omitempty"`
	ACLsChanged         *aclsRecord         `json:"acls_changed,omitempty"`
	QuotasReplaced      []quota.Setting     `json:"quotas_replaced,omitempty"`
}

type brokerRecord struct {
	ClusterID   string     `json:"cluster_id"`
	ID          int32      `json:"id"`
	Rack        string     `json:"rack,omitempty"`
	Endpoints   []Endpoint `json:"endpoints,omitempty"`
	ClusterAddr string     `json:"cluster_address,omitempty"`
	DirectoryID string     `json:"directory_id,omitempty"`
	Incarnation int64      `json:"incarnation,omitempty"`
	brokerState
	soleListener
}

// soleListener is how a broker without named listeners stored its addresses. It is only read.
type soleListener struct {
	Host       string `json:"host,omitempty"`
	Port       int32  `json:"port,omitempty"`
	NativeHost string `json:"native_host,omitempty"`
	NativePort int32  `json:"native_port,omitempty"`
}

func (r *brokerRecord) endpoints() []Endpoint {
	if r.Port == 0 {
		return r.Endpoints
	}
	endpoints := []Endpoint{{Listener: "PLAINTEXT", Host: r.Host, Port: r.Port}}
	if r.NativePort != 0 {
		endpoints = append(endpoints, Endpoint{Listener: "PLAINTEXT", Native: true, Host: r.NativeHost, Port: r.NativePort})
	}
	return endpoints
}

type brokerChangeRecord struct {
	ID int32 `json:"id"`
	brokerState
}

// brokerState is the part of a Broker that the controller sets.
type brokerState struct {
	Epoch    int64 `json:"epoch"`
	Fenced   bool  `json:"fenced,omitempty"`
	Starting bool  `json:"starting,omitempty"`
	Stopping bool  `json:"stopping,omitempty"`
}

func stateOf(b Broker) brokerState { return brokerState{b.Epoch, b.Fenced, b.Starting, b.Stopping} }

func (s brokerState) givenTo(b Broker) Broker {
	b.Epoch, b.Fenced, b.Starting, b.Stopping = s.Epoch, s.Fenced, s.Starting, s.Stopping
	return b
}

type topicRecord struct {
	Name       string            `json:"name"`
	ID         storedID          `json:"id"`
	Overrides  map[string]string `json:"overrides,omitempty"`
	Partitions partitionRuns     `json:"partitions"`
}

type growthRecord struct {
	Topic      storedID      `json:"topic_id"`
	From       int           `json:"from"` // the index of the first new partition
	Partitions partitionRuns `json:"partitions"`
}

// settingsRecord holds all the overrides of one topic, broker or group. Exactly one of those three is set.
type settingsRecord struct {
	Topic     *storedID         `json:"topic_id,omitempty"`
	Broker    *int32            `json:"broker_id,omitempty"` // or everyBroker
	Group     *string           `json:"group_id,omitempty"`
	Overrides map[string]string `json:"overrides,omitempty"`
}

// storedID is a topic id in the base64 form that Kafka's tools print.
type storedID TopicID

func (id storedID) MarshalText() ([]byte, error) {
	return base64.RawURLEncoding.AppendEncode(nil, id[:]), nil
}

func (id *storedID) UnmarshalText(text []byte) error {
	raw, err := base64.RawURLEncoding.AppendDecode(nil, text)
	if err != nil || len(raw) != len(id) {
		return fmt.Errorf("%q is not a topic id", text)
	}
	copy(id[:], raw)
	return nil
}

func brokerStarted(clusterID string, b Broker) record {
	return record{BrokerStarted: &brokerRecord{
		ClusterID: clusterID, ID: b.ID, Rack: b.Rack, Endpoints: b.Endpoints,
		ClusterAddr: b.ClusterAddr, DirectoryID: b.DirectoryID, Incarnation: b.Incarnation, brokerState: stateOf(b),
	}}
}

func (r *brokerRecord) broker() Broker {
	return r.givenTo(Broker{
		ID: r.ID, Rack: r.Rack, Endpoints: r.endpoints(),
		ClusterAddr: r.ClusterAddr, DirectoryID: r.DirectoryID, Incarnation: r.Incarnation,
	})
}

func topicCreated(t *Topic) record {
	return record{TopicCreated: &topicRecord{Name: t.Name, ID: t.ID, Overrides: t.Overrides, Partitions: runsOf(t.Partitions)}}
}

// encodeRecords seals records from the front until it has about targetBytes,
// and returns how many it took: at least one, if there are any.
func encodeRecords(records []record, targetBytes int) (sealed []byte, count int, err error) {
	text := []byte{'['}
	for ; count < len(records) && (count == 0 || len(text) < targetBytes); count++ {
		one, err := json.Marshal(records[count])
		if err != nil {
			return nil, 0, err
		}
		if count > 0 {
			text = append(text, ',')
		}
		text = append(text, one...)
	}
	return seal(append(text, ']')), count, nil
}

func decodeRecords(sealed []byte) ([]record, error) {
	text, err := unseal(sealed)
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var records []record
	if err := decoder.Decode(&records); err != nil {
		return nil, fmt.Errorf("it needs a newer Penstock: %w", err)
	}
	return records, nil
}

// seal adds a checksum because bbolt has none on its data, and a flipped bit
// in a topic's name or id would have the broker delete that topic's partitions.
func seal(content []byte) []byte {
	sealed := make([]byte, checksumBytes, checksumBytes+1+len(content))
	sealed = append(append(sealed, recordVersion), content...)
	binary.BigEndian.PutUint32(sealed, crc32.Checksum(sealed[checksumBytes:], castagnoli))
	return sealed
}

func unseal(sealed []byte) ([]byte, error) {
	if len(sealed) <= checksumBytes || binary.BigEndian.Uint32(sealed) != crc32.Checksum(sealed[checksumBytes:], castagnoli) {
		return nil, errors.New("it is damaged: its checksum does not match")
	}
	if version := sealed[checksumBytes]; version != recordVersion {
		return nil, fmt.Errorf("it needs a newer Penstock: its version is %d, not %d", version, recordVersion)
	}
	return sealed[checksumBytes+1:], nil
}
