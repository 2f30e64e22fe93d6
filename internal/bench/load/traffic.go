// Package load drives a broker over either protocol as cheaply as it can, and checks every answer.
//
// Each thread runs its connections from one epoll loop, with request frames built beforehand. Every producing
// connection repeats a cycle of batches of its own over its partitions, so what each partition must hold is known.
package load

import (
	"errors"
	"fmt"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Acks is when a broker acknowledges a batch, under the names of Kafka's producer setting.
type Acks string

// The kinds of acknowledgement.
const (
	AcksAll    Acks = "all"
	AcksLeader Acks = "1"
	AcksNone   Acks = "0"
)

// Traffic is the shape of a load. Its JSON is part of the output of "penstock bench".
type Traffic struct {
	RecordBytes     int    `json:"record_bytes"`  // size of a record's value; records have no key
	RecordsPerBatch int    `json:"batch_records"` // a Produce request carries one batch
	Compression     string `json:"compression"`
	Acks            Acks   `json:"acks"`

	Partitions int               `json:"partitions"`
	Replicas   int               `json:"replication_factor"` // 0 for the broker's default
	Settings   map[string]string `json:"topic_settings"`

	Connections int  `json:"connections"` // that produce; at least one is made to each leader
	InFlight    int  `json:"in_flight"`   // unanswered Produce requests on each
	SendSingly  bool `json:"send_singly"` // one system call for each request, not one for all that the window has room for
	// Rate, if set, is the records a second that come due, whatever has become of earlier ones. The connections
	// take turns. Otherwise each answer releases a request.
	Rate float64 `json:"rate"`

	// Consumers each read the whole topic while it is written.
	Consumers int `json:"consumers"`
	// IdleConnections make one request before a run and are silent during it.
	IdleConnections int `json:"idle_connections"`
}

const (
	maxBatchBytes = 16 << 20
	// maxPrebuiltBytes bounds the batches that are built beforehand.
	maxPrebuiltBytes = 512 << 20
	// minCycle is the fewest different batches that a connection sends, so that a lost or repeated one shows.
	minCycle = 3
)

func (t *Traffic) cycleLength() int { return max(t.InFlight, minCycle) }

func (t *Traffic) batchValueBytes() int64 { return int64(t.RecordBytes) * int64(t.RecordsPerBatch) }

// Check returns what is wrong with the traffic, in the terms of the command line.
func (t *Traffic) Check() error {
	for _, number := range []struct {
		flag                   string
		value, lowest, highest int
	}{
		{"size", t.RecordBytes, 1, maxBatchBytes}, {"batch", t.RecordsPerBatch, 1, 1 << 20},
		{"partitions", t.Partitions, 1, 100_000}, {"replication-factor", t.Replicas, 0, 1000},
		{"connections", t.Connections, 1, 10_000}, {"in-flight", t.InFlight, 1, 10_000},
		{"consumers", t.Consumers, 0, 10_000}, {"idle-connections", t.IdleConnections, 0, 1_000_000},
	} {
		if number.value < number.lowest || number.value > number.highest {
			return fmt.Errorf("--%s is %d and must be from %d to %d", number.flag, number.value, number.lowest, number.highest)
		}
	}
	const recordOverheadBytes = 10
	batchBytes := int64(t.RecordBytes+recordOverheadBytes) * int64(t.RecordsPerBatch)
	switch _, err := batch.ParseCompression(t.Compression); {
	case err != nil:
		return fmt.Errorf("--compression is %q and must be none, gzip, snappy, lz4 or zstd", t.Compression)
	case t.Acks != AcksAll && t.Acks != AcksLeader && t.Acks != AcksNone:
		return fmt.Errorf("--acks is %q and must be all, 1 or 0", t.Acks)
	case !(t.Rate >= 0 && t.Rate <= 1e10):
		return errors.New("--rate must be from 0 to 10,000,000,000")
	case batchBytes > maxBatchBytes:
		return fmt.Errorf("--size times --batch makes batches of %d bytes, and the limit is %d", batchBytes, maxBatchBytes)
	case batchBytes*int64(t.cycleLength())*int64(t.Connections) > maxPrebuiltBytes:
		return fmt.Errorf("the batches in flight on all connections come to over %d MiB; lower --in-flight, --connections or --batch", maxPrebuiltBytes>>20)
	case int64(t.Consumers)*int64(max(t.Partitions, t.Connections)) > 1<<20:
		return errors.New("--consumers times --partitions, or times --connections, must be at most 1,048,576")
	}
	return nil
}
