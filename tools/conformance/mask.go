package conformance

import (
	"crypto/sha256"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	null   = "null"
	zeroID = "<no id>"
	noText = "<no text>"

	maxShownBytes = 80
)

// orderedLists are those whose order means something. Kafka fills most others
// from hash tables, so no client can rely on theirs.
var orderedLists = map[string]bool{
	"DescribeTopicPartitionsResponse.Topics":               true,
	"DescribeTopicPartitionsResponseTopic.Partitions":      true,
	"DescribeConfigsResponseResourceConfig.ConfigSynonyms": true,
	"CreateACLsResponse.Results":                           true,
	"DeleteACLsResponse.Results":                           true,
	"storedBatch.Records":                                  true,
	"Record.Headers":                                       true,
}

// clusterWideLists also hold what other scenarios made, which is left out.
var clusterWideLists = map[string]bool{
	"MetadataResponse.Topics":                      true,
	"DescribeTopicPartitionsResponse.Topics":       true,
	"DescribeLogDirsResponseDir.Topics":            true,
	"ListGroupsResponse.Groups":                    true,
	"ListTransactionsResponse.TransactionStates":   true,
	"ListConfigResourcesResponse.ConfigResources":  true,
	"DescribeUserSCRAMCredentialsResponse.Results": true,
	"ElectLeadersResponse.Topics":                  true,
	"ListPartitionReassignmentsResponse.Topics":    true,
}

var uuidSuffix = regexp.MustCompile(`-[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// scramRandomness matches the nonce, proof and signature, which the SCRAM client checks.
var scramRandomness = regexp.MustCompile(`((?:^|,)[rpv]=)[^,]+`)

// masker turns one session's messages into trees. An id that the broker chose
// gets a label when it first appears and keeps it, so an answer with the wrong
// one of two ids still differs.
type masker struct {
	cluster     *cluster
	prefix      string
	beganMillis int64
	labels      map[any]string
	counts      map[string]int
	// inRequest keeps lists in their order and made-up member ids as they are.
	inRequest bool
	// ownOnly drops from cluster-wide lists whatever lacks the prefix.
	ownOnly bool
	// exactBrokers compares the ids of a partition's brokers, and the order of its replicas.
	exactBrokers bool
}

func newMasker(c *cluster, prefix string) *masker {
	return &masker{cluster: c, prefix: prefix, beganMillis: time.Now().UnixMilli(), labels: map[any]string{}, counts: map[string]int{}}
}

func (m *masker) request(request any) *node {
	m.inRequest, m.ownOnly = true, false
	return m.tree("", reflect.ValueOf(request), reflect.Value{})
}

func (m *masker) answer(answer any, ownOnly bool) *node {
	m.inRequest, m.ownOnly = false, ownOnly
	return m.tree("", reflect.ValueOf(answer), reflect.Value{})
}

func (m *masker) label(kind string, id any) string {
	if m.labels[id] == "" {
		m.counts[kind]++
		m.labels[id] = fmt.Sprintf("<%s %d>", kind, m.counts[kind])
	}
	return m.labels[id]
}

// tree converts the value of a field of parent.
func (m *masker) tree(field string, v, parent reflect.Value) *node {
	if v.Kind() == reflect.Pointer && !v.IsNil() {
		v = v.Elem()
	}
	if n := m.masked(field, v, parent); n != nil {
		return n
	}
	switch {
	case (v.Kind() == reflect.Pointer || v.Kind() == reflect.Slice) && v.IsNil():
		return &node{value: null}
	case v.Kind() == reflect.String:
		return &node{value: m.quote(v.String())}
	case v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return &node{value: m.quote(string(v.Bytes()))}
	case v.Kind() == reflect.Slice:
		return m.list(field, v, parent)
	case v.Kind() == reflect.Struct:
		return m.record(v)
	default:
		return &node{value: fmt.Sprint(v.Interface())}
	}
}

func (m *masker) record(v reflect.Value) *node {
	n := &node{shape: record}
	for i := range v.NumField() {
		field := v.Type().Field(i)
		if tags, ok := reflect.TypeAssert[kmsg.Tags](v.Field(i)); ok {
			tags.Each(func(key uint32, value []byte) {
				n.children = append(n.children, &node{name: fmt.Sprint("Tag", key), value: m.quote(string(value))})
			})
		} else if field.Name != "Version" {
			c := m.tree(field.Name, v.Field(i), v)
			c.name = field.Name
			n.children = append(n.children, c)
		}
	}
	return n
}

func (m *masker) list(field string, v, parent reflect.Value) *node {
	n, where := &node{shape: list}, ""
	if parent.IsValid() {
		where = parent.Type().Name() + "." + field
	}
	filtered := m.ownOnly && clusterWideLists[where]
	for i := range v.Len() {
		if filtered && !m.owns(v.Index(i)) {
			continue
		}
		element := m.tree(field, v.Index(i), parent)
		element.name = strconv.Itoa(len(n.children))
		n.children = append(n.children, element)
	}
	switch {
	case filtered && len(n.children) == 0:
		return &node{value: null} // as kmsg reads an empty list
	case m.inRequest || orderedLists[where] || where == "" || m.exactBrokers && field == "Replicas":
		return n
	case field == "Topics":
		n.children = mergeTopics(n.children)
	}
	n.sortElements()
	return n
}

func (m *masker) owns(element reflect.Value) bool {
	return slices.ContainsFunc([]string{"Topic", "Group", "TransactionalID", "Name", "User"}, func(field string) bool {
		return strings.HasPrefix(stringField(element, field), m.prefix)
	})
}

// mergeTopics joins the entries that hold nothing but partitions of one topic.
// Kafka starts a new entry wherever it has reordered them.
func mergeTopics(topics []*node) []*node {
	var merged []*node
	for _, topic := range topics {
		at := slices.IndexFunc(merged, func(earlier *node) bool { return earlier.identity() == topic.identity() })
		if partitions := topic.child("Partitions"); at < 0 || partitions == nil || partitions.shape != list || topic.child("ErrorCode") != nil {
			merged = append(merged, topic)
		} else {
			all := merged[at].child("Partitions")
			all.shape, all.children = list, append(all.children, partitions.children...)
			all.sortElements()
		}
	}
	return merged
}

func (m *masker) quote(text string) string {
	text = strings.ReplaceAll(text, m.prefix, "")
	if len(text) > maxShownBytes {
		return fmt.Sprintf("<%d bytes, hash %.4x>", len(text), sha256.Sum256([]byte(text)))
	}
	return strconv.Quote(text)
}

// masked returns nil for a value that is compared as it is.
func (m *masker) masked(field string, v, parent reflect.Value) *node {
	if parent.IsValid() && strings.HasPrefix(parent.Type().Name(), "DescribeQuorumResponse") {
		if value := m.maskQuorum(field, v); value != "" {
			return &node{value: value}
		}
	}
	var value string
	switch typed := v.Interface().(type) {
	case [16]byte:
		value = m.topicID(typed, stringField(parent, "Topic"))
	case []byte:
		if typed != nil && (field == "RecordBatches" || field == "Records") {
			return m.batches(typed)
		}
		if field == "SASLAuthBytes" {
			value = m.quote(scramRandomness.ReplaceAllString(string(typed), "$1<random>"))
		}
	case *string, string:
		text, _ := typed.(string)
		if field == "ErrorMessage" || field == "Documentation" {
			return m.wording(text)
		}
		value = m.maskText(field, text, parent)
	case int16:
		if strings.HasSuffix(field, "ErrorCode") {
			value = errcode.Code(typed).String()
		}
	case int32, int64:
		value = m.maskNumber(field, v.Int(), parent)
	}
	if value == "" {
		return nil
	}
	return &node{value: value}
}

// maskQuorum covers what belongs to each side's own raft log and port.
func (m *masker) maskQuorum(field string, v reflect.Value) string {
	switch field {
	case "LeaderEpoch", "HighWatermark", "LogEndOffset", "LastFetchTimestamp", "LastCaughtUpTimestamp":
		if v.Int() > 0 {
			return "<positive>"
		}
	case "Name", "Host", "Port", "ReplicaDirectoryID":
		if !v.IsZero() {
			return "<set>"
		}
	}
	return ""
}

func (m *masker) wording(text string) *node {
	if text == "" {
		return &node{value: noText}
	}
	return &node{value: "<text>", remark: fmt.Sprintf("%.200s", strings.ReplaceAll(text, m.prefix, ""))}
}

// topicID labels an id by the name that it first appears beside.
func (m *masker) topicID(id [16]byte, name string) string {
	switch {
	case id == [16]byte{}:
		return zeroID
	case name == "" && m.labels[id] == "":
		return fmt.Sprintf("%x", id)
	default:
		return m.label(strings.TrimPrefix(name, m.prefix)+" id", id)
	}
}

func (m *masker) maskText(field, text string, parent reflect.Value) string {
	switch {
	case text == "":
		return ""
	case field == "MemberID" || field == "LeaderID":
		if m.inRequest && m.labels[text] == "" {
			m.labels[text] = m.quote(text)
		}
		// Counting by the client's name makes labels independent of a list's order.
		if stem := uuidSuffix.ReplaceAllString(text, ""); stem != text {
			return m.label("member "+stem, text)
		}
		return m.label("member", text)
	case field == "ClusterID" && text == m.cluster.id:
		return "<cluster>"
	case field == "Host" && text == m.brokerOf(parent).Host:
		return "<its host>"
	case field == "Dir" && strings.HasPrefix(text, "/"):
		return "<path>"
	default:
		return ""
	}
}

type (
	producerID int64
	sessionID  int64
)

func (m *masker) maskNumber(field string, number int64, parent reflect.Value) string {
	switch field {
	case "ProducerID", "ProducerIDFilters":
		// A transaction that is not described has the id 0, which may also be a real producer's.
		undescribed := parent.IsValid() && parent.Type() == reflect.TypeFor[kmsg.DescribeTransactionsResponseTransactionState]() && parent.FieldByName("ErrorCode").Int() != 0
		if number >= 0 && !undescribed {
			return m.label("producer", producerID(number))
		}
	case "SessionID":
		if number != 0 {
			return m.label("session", sessionID(number))
		}
	case "NodeID", "ControllerID", "Leader", "LeaderID", "Replicas", "ISR", "EligibleLeaderReplicas", "LastKnownELR":
		// Two clusters place partitions differently, so brokers cannot be paired unless a scenario has chosen them.
		if _, known := m.cluster.broker(int32(number)); known && (!m.exactBrokers || field == "NodeID" || field == "ControllerID") {
			return "<broker>"
		}
	case "Port":
		if number > 0 && number == int64(m.brokerOf(parent).Port) {
			return "<its port>"
		}
		if listener := m.listenerAt(m.brokerOf(parent).NodeID, number); listener != "" {
			return "<its " + listener + " port>"
		}
	case "Timestamp", "LogAppendTime", "FirstTimestamp", "MaxTimestamp", "StartTimestamp", "LastTimestamp":
		if m.beganMillis <= number && number <= time.Now().UnixMilli() {
			return "<now>"
		}
	case "TotalBytes", "UsableBytes", "ThrottleMillis":
		if number > 0 {
			return "<positive>"
		}
	}
	return ""
}

func (m *masker) brokerOf(parent reflect.Value) (broker kmsg.MetadataResponseBroker) {
	if id := parent.FieldByName("NodeID"); id.IsValid() {
		broker, _ = m.cluster.broker(int32(id.Int()))
	}
	return broker
}

func (m *masker) listenerAt(broker int32, port int64) string {
	if process := m.cluster.processes.Node(broker); process != nil {
		for name, addr := range process.Listeners {
			if strings.HasSuffix(addr, fmt.Sprint(":", port)) {
				return name
			}
		}
	}
	return ""
}

// stringField returns "" unless the struct has such a field and it is set.
func stringField(of reflect.Value, name string) string {
	if of.Kind() != reflect.Struct {
		return ""
	}
	if v := reflect.Indirect(of.FieldByName(name)); v.Kind() == reflect.String {
		return v.String()
	}
	return ""
}
