package kafka

// The versions of Fetch. Log start offsets come in 5, sessions in 7, the current
// leader epoch in 9, racks in 11 and the last fetched epoch in 12. Topics go by
// id from 13, and the replica id moves into a tagged field in 15. No other
// tagged field is read. The hint about a new leader is written from 16.
const (
	FetchMinVersion      = 4
	FetchFlexibleVersion = 12
	FetchMaxVersion      = 18
)

const (
	replicaStateVersion = 15
	replicaStateTag     = 1
	divergingEpochTag   = 0
	divergingEpochBytes = 4 + 8 + 1
	fetchLeaderVersion  = 16
	fetchLeaderTag      = 1
)

// FetchRequest asks for batches from some partitions. A field that the
// request's version lacks has the protocol's default.
type FetchRequest struct {
	// ReplicaID is negative for a consumer.
	ReplicaID      int32
	MaxWaitMillis  int32
	MinBytes       int32
	MaxBytes       int32
	IsolationLevel int8
	// SessionID and SessionEpoch are 0 and -1 for a fetch without a session.
	SessionID    int32
	SessionEpoch int32
	Partitions   []FetchPartition
	Forgotten    []ForgottenPartition
	RackID       []byte
}

// FetchPartition says where to read one partition. Its epochs and its
// LogStartOffset are -1 if the client does not give them.
type FetchPartition struct {
	Topic              Topic
	Index              int32
	CurrentLeaderEpoch int32
	FetchOffset        int64
	LogStartOffset     int64
	LastFetchedEpoch   int32
	MaxBytes           int32
}

// ForgottenPartition is a partition to drop from the fetch session.
type ForgottenPartition struct {
	Topic Topic
	Index int32
}

// Decode replaces r with the request in body, reusing r's lists. Like Kafka it
// ignores bytes after the last field. After an error r is fit only for reuse.
func (r *FetchRequest) Decode(body []byte, version int16) error {
	if err := checkVersion("Fetch", version, FetchMinVersion, FetchMaxVersion); err != nil {
		return err
	}
	d := decoder{rest: body, version: version, flexible: version >= FetchFlexibleVersion}
	*r = FetchRequest{ReplicaID: -1, SessionEpoch: -1, Partitions: recycle(r.Partitions), Forgotten: recycle(r.Forgotten)}
	if version < replicaStateVersion {
		r.ReplicaID = d.int32()
	}
	r.MaxWaitMillis = d.int32()
	r.MinBytes = d.int32()
	r.MaxBytes = d.int32()
	r.IsolationLevel = d.int8()
	if version >= 7 {
		r.SessionID = d.int32()
		r.SessionEpoch = d.int32()
	}
	for list := d.topicList(); d.nextPartition(&list); {
		r.Partitions = append(r.Partitions, d.fetchPartition(list.topic))
	}
	if version >= 7 {
		for list := d.topicList(); d.nextPartition(&list); {
			r.Forgotten = append(r.Forgotten, ForgottenPartition{Topic: list.topic, Index: d.int32()})
		}
	}
	if version >= 11 {
		r.RackID = d.string()
	}
	if state := d.taggedField(replicaStateTag); state != nil && version >= replicaStateVersion {
		d.rest = state
		r.ReplicaID = d.int32()
	}
	return d.errorIn("Fetch request")
}

func (d *decoder) fetchPartition(topic Topic) FetchPartition {
	p := FetchPartition{Topic: topic, Index: d.int32(), CurrentLeaderEpoch: -1, LastFetchedEpoch: -1, LogStartOffset: -1}
	if d.version >= 9 {
		p.CurrentLeaderEpoch = d.int32()
	}
	p.FetchOffset = d.int64()
	if d.version >= 12 {
		p.LastFetchedEpoch = d.int32()
	}
	if d.version >= 5 {
		p.LogStartOffset = d.int64()
	}
	p.MaxBytes = d.int32()
	d.skipTags()
	return p
}

// FetchResponse answers a FetchRequest. It holds the size of each partition's
// records, never the records.
type FetchResponse struct {
	ThrottleMillis int32
	ErrorCode      int16
	SessionID      int32
	Partitions     []FetchResult
	// Endpoints are the brokers that the partitions are redirected to.
	Endpoints []Endpoint
}

// FetchResult is the outcome for one partition. Unknown offsets are -1.
type FetchResult struct {
	Topic            Topic
	Index            int32
	ErrorCode        int16
	HighWatermark    int64
	LastStableOffset int64
	LogStartOffset   int64
	// AbortedTransactions is written as null if it is nil.
	AbortedTransactions []AbortedTransaction
	// PreferredReadReplica is -1 unless the consumer should turn to that broker.
	PreferredReadReplica int32
	// Diverged tells a reader, from version 12, that its last epoch went on
	// further than it does here: the two logs agree at most until DivergingEpoch ends.
	Diverged       bool
	DivergingEpoch EpochEnd
	// Redirected tells the client to turn to CurrentLeader.
	Redirected    bool
	CurrentLeader Leader
	RecordsBytes  int
	// RecordsAt is set by AppendFrame: the records belong before this index of its result.
	RecordsAt int
}

// EpochEnd is a leader epoch and the offset after its last record.
type EpochEnd struct {
	Epoch     int32
	EndOffset int64
}

// AbortedTransaction tells a read_committed consumer which records to drop.
type AbortedTransaction struct {
	ProducerID  int64
	FirstOffset int64
}

// AppendFrame appends the response, with its length prefix and header but
// without the records, to dst. The length counts the records, and the caller
// sends them at each partition's RecordsAt, keeping the frame below 2 GiB. The
// version is that of a request that was decoded.
func (r *FetchResponse) AppendFrame(dst []byte, correlationID int32, version int16) []byte {
	e := encoder{out: dst, version: version, flexible: version >= FetchFlexibleVersion}
	e.beginFrame(correlationID)
	e.int32(r.ThrottleMillis)
	if version >= 7 {
		e.int16(r.ErrorCode)
		e.int32(r.SessionID)
	}
	recordsBytes := 0
	e.topicList(len(r.Partitions),
		func(i int) *Topic { return &r.Partitions[i].Topic },
		func(i int) {
			e.fetchResult(&r.Partitions[i])
			recordsBytes += r.Partitions[i].RecordsBytes
		})
	e.endpoints(r.Endpoints, fetchLeaderVersion)
	return e.endFrame(recordsBytes)
}

func (e *encoder) fetchResult(p *FetchResult) {
	e.int32(p.Index)
	e.int16(p.ErrorCode)
	e.int64(p.HighWatermark)
	e.int64(p.LastStableOffset)
	if e.version >= 5 {
		e.int64(p.LogStartOffset)
	}
	if p.AbortedTransactions == nil {
		e.length(-1)
	} else {
		e.length(len(p.AbortedTransactions))
	}
	for _, aborted := range p.AbortedTransactions {
		e.int64(aborted.ProducerID)
		e.int64(aborted.FirstOffset)
		e.noTags()
	}
	if e.version >= 11 {
		e.int32(p.PreferredReadReplica)
	}
	e.length(p.RecordsBytes) // never null, which librdkafka refuses
	p.RecordsAt = len(e.out)
	if !e.flexible {
		return
	}
	tagCountAt := len(e.out)
	e.noTags()
	if p.Diverged {
		e.out[tagCountAt]++
		e.out = append(e.out, divergingEpochTag, divergingEpochBytes)
		e.int32(p.DivergingEpoch.Epoch)
		e.int64(p.DivergingEpoch.EndOffset)
		e.noTags()
	}
	if p.Redirected && e.version >= fetchLeaderVersion {
		e.out[tagCountAt]++
		e.leader(fetchLeaderTag, p.CurrentLeader)
	}
}
