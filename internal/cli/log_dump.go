package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/segment"
)

const (
	// maxInflatedBytes bounds the memory that one compressed batch can ask for.
	maxInflatedBytes = 1 << 30
	// batchColumns has fixed widths, so that a dump streams.
	batchColumns = "%-10v  %-10v  %-10v  %-7v  %-8v  %-6v  %-5v  %-24v  %-16v  %v"
	timeLayout   = "2006-01-02T15:04:05.000Z"
)

// batchJSON is a batch as scripts get it.
type batchJSON struct {
	File          string       `json:"file"`
	PositionBytes int64        `json:"position_bytes"`
	SizeBytes     int          `json:"size_bytes"`
	BaseOffset    int64        `json:"base_offset"`
	LastOffset    int64        `json:"last_offset"`
	RecordCount   int32        `json:"record_count"`
	Kind          string       `json:"kind"`
	Compression   string       `json:"compression"`
	LeaderEpoch   int32        `json:"leader_epoch"`
	MaxTimestamp  *int64       `json:"max_timestamp"`
	LogAppendTime bool         `json:"log_append_time"`
	Producer      *writerJSON  `json:"producer"`
	Records       []recordJSON `json:"records,omitzero"`
}

type writerJSON struct {
	ID           int64 `json:"id"`
	Epoch        int16 `json:"epoch"`
	BaseSequence int32 `json:"base_sequence"`
}

// dumping is one run of the log dump command.
type dumping struct {
	out           *output
	records, json bool
	reader        batch.Reader
}

func newLogDumpCommand() *cobra.Command {
	d := &dumping{}
	cmd := &cobra.Command{
		Use: "dump PATH...", Short: "Print the batches of a partition or a segment file", Args: some("path"),
		Example: "  penstock log dump data/orders-0 --records",
		RunE: func(cmd *cobra.Command, paths []string) error {
			d.out = newOutput(cmd.OutOrStdout())
			err := d.dump(paths)
			return cmp.Or(d.out.Flush(), err)
		},
	}
	cmd.Flags().BoolVar(&d.records, "records", false, "also print each batch's records")
	cmd.Flags().BoolVar(&d.json, "json", false, "print each batch as one line of JSON")
	return cmd
}

// dump goes on to the next file after a damaged one, and reports the first damage at the end.
func (d *dumping) dump(paths []string) (firstDamage error) {
	var files []string
	for _, path := range paths {
		found, err := segmentsAt(path)
		if err != nil {
			return err
		}
		files = append(files, found...)
	}
	for _, file := range files {
		if !d.json {
			_ = d.out.printf("%s", file)
			_ = d.out.printf(batchColumns, "POSITION", "FIRST", "LAST", "RECORDS", "BYTES", "CODEC", "EPOCH", "TIME", "PRODUCER", "KIND")
		}
		err := segment.ScanFile(file, func(positionBytes int64, b batch.Batch) error { return d.batch(file, positionBytes, b) })
		if _, damaged := errors.AsType[*segment.DamageError](err); damaged {
			firstDamage = cmp.Or(firstDamage, fmt.Errorf("%w; 'penstock log verify %s' tells damage from an unfinished write", err, filepath.Dir(file)))
		} else if err != nil && !errors.Is(err, os.ErrNotExist) { // a running broker may have dropped it since the listing
			return err
		}
	}
	return firstDamage
}

func segmentsAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, pathAdvice(err)
	}
	entries, err := os.ReadDir(path)
	if err == nil && !isPartition(entries) {
		err = fmt.Errorf("%s holds no segments; give a partition's directory, such as %s", path, filepath.Join(path, "TOPIC-0"))
	}
	for _, entry := range entries {
		if isSegment(entry) {
			files = append(files, filepath.Join(path, entry.Name()))
		}
	}
	return files, err
}

func (d *dumping) batch(file string, positionBytes int64, b batch.Batch) error {
	j := batchJSON{
		File: file, PositionBytes: positionBytes, SizeBytes: len(b), BaseOffset: b.BaseOffset(), LastOffset: b.LastOffset(),
		RecordCount: b.RecordCount(), Kind: kindOf(b), Compression: b.Compression().String(), LeaderEpoch: b.LeaderEpoch(),
		MaxTimestamp: unlessNegative(b.MaxTimestamp()), LogAppendTime: b.LogAppendTime(),
	}
	producer := none
	if b.ProducerID() >= 0 {
		j.Producer = &writerJSON{b.ProducerID(), b.ProducerEpoch(), b.BaseSequence()}
		producer = fmt.Sprintf("%d/%d/%d", b.ProducerID(), b.ProducerEpoch(), b.BaseSequence())
	}
	var err error
	if !d.json {
		err = d.out.printf(batchColumns, positionBytes, j.BaseOffset, j.LastOffset, j.RecordCount, len(b), j.Compression,
			j.LeaderEpoch, timeOf(b.MaxTimestamp()), producer, j.Kind)
	}
	if d.records && err == nil {
		if j.Records, err = d.recordsOf(b); err != nil {
			return &segment.DamageError{File: file, PositionBytes: positionBytes, Cause: err.Error()}
		}
	}
	if d.json {
		return d.out.json(j)
	}
	return err
}

// recordsOf prints the records of a batch as text, or returns them for JSON. A marker's kind says all that its record does.
func (d *dumping) recordsOf(b batch.Batch) ([]recordJSON, error) {
	all := []recordJSON{}
	if b.Control() {
		return all, nil
	}
	if err := d.reader.Reset(b, maxInflatedBytes); err != nil {
		return nil, err
	}
	for r := new(batch.Record); d.reader.Next(r); {
		if d.json {
			all = append(all, toJSON(r))
			continue
		}
		line := fmt.Appendf(nil, "  offset=%d time=%s key=%s value=%s", r.Offset, timeOf(r.Timestamp), quoted(r.Key), quoted(r.Value))
		for _, h := range r.Headers {
			line = fmt.Appendf(line, " header=%q:%s", h.Key, quoted(h.Value))
		}
		_ = d.out.printf("%s", line)
	}
	return all, d.reader.Err()
}

func kindOf(b batch.Batch) string {
	switch marker, isMarker := b.Marker(); {
	case isMarker && marker.Commit:
		return "commit"
	case isMarker:
		return "abort"
	case b.Control():
		return "control"
	case b.Transactional():
		return "transactional"
	}
	return "data"
}

func timeOf(millis int64) string {
	if millis < 0 {
		return none
	}
	return time.UnixMilli(millis).UTC().Format(timeLayout)
}

func quoted(data []byte) string {
	if data == nil {
		return "null"
	}
	return fmt.Sprintf("%q", data)
}
