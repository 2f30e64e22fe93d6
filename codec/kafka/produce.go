package kafka

// The versions of Produce. Responses gain the log start offset in 5 and error
// messages in 8, the hint about a new leader in 10, and topics go by id from 13.
const (
	ProduceMinVersion      = 3
	ProduceFlexibleVersion = 9
	ProduceMaxVersion      = 13
)

const (
	produceLeaderVersion = 10
	produceLeaderTag     = 0
)

// ProduceRequest asks to append one batch to each of some partitions.
type ProduceRequest struct {
	// TransactionalID is nil outside transactions.
	TransactionalID []byte
	Acks            int16
	TimeoutMillis   int32
	Partitions      []ProducePartition
}

// ProducePartition is the data for one partition.
type ProducePartition struct {
	Topic Topic
	Index int32
	// Records is unchecked, and nil if the client sent null.
	Records []byte
}

// Decode replaces r with the request in body, reusing r.Partitions. Like Kafka
// it ignores bytes after the last field. After an error r is fit only for reuse.
func (r *ProduceRequest) Decode(body []byte, version int16) error {
	if err := checkVersion("Produce", version, ProduceMinVersion, ProduceMaxVersion); err != nil {
		return err
	}
	d := decoder{rest: body, version: version, flexible: version >= ProduceFlexibleVersion}
	r.TransactionalID = d.nullableString()
	r.Acks = d.int16()
	r.TimeoutMillis = d.int32()
	r.Partitions = recycle(r.Partitions)
	for list := d.topicList(); d.nextPartition(&list); {
		r.Partitions = append(r.Partitions, ProducePartition{Topic: list.topic, Index: d.int32(), Records: d.nullableBytes()})
		d.skipTags()
	}
	d.skipTags()
	return d.errorIn("Produce request")
}

// ProduceResponse answers a ProduceRequest.
type ProduceResponse struct {
	Partitions     []ProduceResult
	ThrottleMillis int32
	// Endpoints are the brokers that the partitions are redirected to.
	Endpoints []Endpoint
}

// ProduceResult is the outcome for one partition.
type ProduceResult struct {
	Topic     Topic
	Index     int32
	ErrorCode int16
	// BaseOffset is -1 on an error.
	BaseOffset int64
	// LogAppendTimeMillis is -1 unless the broker stamped the batch.
	LogAppendTimeMillis int64
	LogStartOffset      int64
	RecordErrors        []RecordError
	// ErrorMessage is nil on success.
	ErrorMessage *string
	// Redirected tells the client to turn to CurrentLeader.
	Redirected    bool
	CurrentLeader Leader
}

// RecordError names a record that caused its batch to be refused.
type RecordError struct {
	// Index is the record's position in its batch, from 0.
	Index   int32
	Message string
}

// AppendFrame appends the response, with its length prefix and header, to dst.
// The version is that of a request that was decoded.
func (r *ProduceResponse) AppendFrame(dst []byte, correlationID int32, version int16) []byte {
	e := encoder{out: dst, version: version, flexible: version >= ProduceFlexibleVersion}
	e.beginFrame(correlationID)
	e.topicList(len(r.Partitions),
		func(i int) *Topic { return &r.Partitions[i].Topic },
		func(i int) { e.produceResult(&r.Partitions[i]) })
	e.int32(r.ThrottleMillis)
	e.endpoints(r.Endpoints, produceLeaderVersion)
	return e.endFrame(0)
}

func (e *encoder) produceResult(p *ProduceResult) {
	e.int32(p.Index)
	e.int16(p.ErrorCode)
	e.int64(p.BaseOffset)
	e.int64(p.LogAppendTimeMillis)
	if e.version >= 5 {
		e.int64(p.LogStartOffset)
	}
	if e.version >= 8 {
		e.length(len(p.RecordErrors))
		for i := range p.RecordErrors {
			e.int32(p.RecordErrors[i].Index)
			e.message(&p.RecordErrors[i].Message)
			e.noTags()
		}
		e.message(p.ErrorMessage)
	}
	if p.Redirected && e.version >= produceLeaderVersion {
		e.out = append(e.out, 1)
		e.leader(produceLeaderTag, p.CurrentLeader)
	} else {
		e.noTags()
	}
}
