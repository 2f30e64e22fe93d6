package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/segment"
)

func newLogCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "log", Short: "Inspect, check and repair log files",
		Long: "Inspect, check and repair log files. These commands need no broker. Dump and verify only read, and may run beside one.",
	}
	cmd.AddCommand(newLogDumpCommand(), newLogVerifyCommand(), newLogRepairCommand())
	return cmd
}

// verdict is what was found in one partition or file.
type verdict struct {
	Path        string   `json:"path"`
	Segments    int      `json:"segments"`
	Batches     int64    `json:"batches"`
	SizeBytes   int64    `json:"size_bytes"`
	StartOffset int64    `json:"start_offset"`
	EndOffset   int64    `json:"end_offset"`
	Damage      []fault  `json:"damage"`
	TornTail    *fault   `json:"torn_tail"`
	BadIndexes  []string `json:"bad_indexes"`
}

type fault struct {
	File          string `json:"file"`
	PositionBytes int64  `json:"position_bytes"`
	Cause         string `json:"cause"`
}

func newLogVerifyCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "verify PATH...", Short: "Check every batch of a data directory, a partition or a segment file", Args: some("path"),
		Example: "  penstock log verify data\n  penstock log verify data/orders-0",
		RunE: func(cmd *cobra.Command, paths []string) error {
			verdicts := []verdict{}
			for _, path := range paths {
				found, err := verifyPath(path)
				if err != nil {
					return err
				}
				verdicts = append(verdicts, found...)
			}
			if err := report(cmd, asJSON, verdicts, verdictTable(verdicts)); err != nil {
				return err
			}
			if damaged := slices.DeleteFunc(verdicts, func(v verdict) bool { return len(v.Damage) == 0 }); len(damaged) > 0 {
				return fmt.Errorf("found damage in %s; 'penstock log repair --help' says what to do", counted(len(damaged), "log"))
			}
			return nil
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func verdictTable(verdicts []verdict) table {
	text, notes := table{{"LOG", "SEGMENTS", "BATCHES", "BYTES", "START", "END", "RESULT"}}, table{nil}
	for _, v := range verdicts {
		result := "ok"
		if f := v.TornTail; f != nil {
			notes.add(fmt.Sprintf("%s has an unfinished write at byte %d, which is not damage: a broker is making it, or the next start cuts it off", f.File, f.PositionBytes))
		}
		for _, path := range v.BadIndexes {
			result = "bad index"
			notes.add(path + " is missing or damaged, which costs no records: the broker rebuilds it when it next opens the segment")
		}
		for _, f := range v.Damage {
			result = "DAMAGED"
			notes.add((*segment.DamageError)(&f))
		}
		text.add(v.Path, v.Segments, v.Batches, v.SizeBytes, v.StartOffset, v.EndOffset, result)
	}
	if len(notes) > 1 {
		return append(text, notes...)
	}
	return text
}

func verifyPath(path string) (verdicts []verdict, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, pathAdvice(err)
	}
	logs, verify := []string{path}, verifyFile
	if info.IsDir() {
		if logs, err = partitionsIn(path); err != nil {
			return nil, err
		}
		verify = verifyPartition
	}
	for _, log := range logs {
		r, err := verify(log)
		if err != nil {
			return nil, err
		}
		v := verdict{log, r.Segments, r.Batches, r.SizeBytes, r.StartOffset, r.EndOffset, []fault{}, (*fault)(r.TornTail), append([]string{}, r.BadIndexes...)}
		for _, damage := range r.Damage {
			v.Damage = append(v.Damage, fault(*damage))
		}
		verdicts = append(verdicts, v)
	}
	return verdicts, nil
}

func verifyPartition(dir string) (segment.Report, error) {
	r, err := segment.Verify(dir)
	if err != nil {
		return r, err
	}
	damage, err := partition.VerifyAborted(dir)
	if damage != nil {
		r.Damage = append(r.Damage, damage)
	}
	return r, err
}

// verifyFile takes an unfinished write for damage, since only the partition's directory says how much was synced.
func verifyFile(path string) (segment.Report, error) {
	r := segment.Report{Segments: 1}
	err := segment.ScanFile(path, func(_ int64, b batch.Batch) error {
		if r.Batches == 0 {
			r.StartOffset = b.BaseOffset()
		}
		r.Batches, r.SizeBytes, r.EndOffset = r.Batches+1, r.SizeBytes+int64(len(b)), b.LastOffset()+1
		return nil
	})
	if damage, ok := errors.AsType[*segment.DamageError](err); ok {
		r.Damage, err = append(r.Damage, damage), nil
	}
	return r, err
}

func pathAdvice(err error) error {
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return fmt.Errorf("%s: %w; a partition's log is in DATA-DIR/TOPIC-N, from its first record on", failure.Path, failure.Err)
	}
	return err
}

// partitionsIn returns dir if it is a partition's, and otherwise the partitions in that data directory.
func partitionsIn(dir string) (partitions []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	if isPartition(entries) {
		return []string{dir}, nil
	}
	if !slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == "penstock.json" }) {
		return nil, fmt.Errorf("%s is neither a data directory nor a partition's; give the broker's --data-dir, or a TOPIC-N in it", dir)
	}
	for _, entry := range entries {
		// Only a partition's name ends in a hyphen and a number.
		if name := entry.Name(); strings.HasSuffix(strings.TrimRight(name, digits), "-") && !strings.HasSuffix(name, "-") {
			partitions = append(partitions, filepath.Join(dir, name))
		}
	}
	return partitions, nil
}

const digits = "0123456789"

func isSegment(e os.DirEntry) bool {
	return e.Name() != ".log" && strings.TrimLeft(e.Name(), digits) == ".log"
}

func isPartition(entries []os.DirEntry) bool {
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return isSegment(e) || !e.IsDir() && strings.HasPrefix(e.Name(), "owner.") })
}
