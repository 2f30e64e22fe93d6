package cli

import (
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/penstock-broker/penstock/internal/datadir"
	"github.com/penstock-broker/penstock/internal/partition"
	"github.com/penstock-broker/penstock/segment"
)

const logRepairHelp = `Make the damaged logs of a stopped broker sound again.

Every batch that is intact stays at its offset, and one with a single flipped
bit is corrected. The offsets of the others are listed as lost, and consumers
pass over them. The files that are replaced are kept in TOPIC-N/damaged.N.

If another broker has the partition in sync, copy it from there instead, which
loses nothing: stop this broker, move the partition's directory out of the data
directory, remove metadata/clean-stop, and start the broker.`

// repaired is what was done to one partition.
type repaired struct {
	Path           string         `json:"path"`
	KeptIn         string         `json:"kept_in"`
	Changes        []repairChange `json:"changes"`
	RemovedIndexes []string       `json:"removed_indexes"`
}

type repairChange struct {
	File          string `json:"file"`
	PositionBytes int64  `json:"position_bytes"`
	FirstOffset   int64  `json:"first_offset"`
	LastOffset    int64  `json:"last_offset"`
	Lost          bool   `json:"lost"`
	Corrected     string `json:"corrected,omitempty"`
}

func newLogRepairCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "repair PATH...", Short: "Save what can be saved of the damaged logs in a data directory or a partition", Long: logRepairHelp, Args: some("path"),
		Example: "  penstock log repair data/orders-0",
		RunE: func(cmd *cobra.Command, paths []string) (err error) {
			done := []repaired{}
			for _, path := range paths {
				more, pathErr := repairPath(path)
				done, err = append(done, more...), errors.Join(err, pathErr)
			}
			if err != nil && len(done) == 0 {
				return err
			}
			return errors.Join(err, report(cmd, asJSON, done, repairTable(done)))
		},
	}
	addJSONFlag(cmd, &asJSON)
	return cmd
}

func repairPath(path string) (done []repaired, err error) {
	if info, err := os.Stat(path); err != nil {
		return nil, pathAdvice(err)
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s cannot be repaired by itself; give a data directory or a partition's directory", path)
	}
	partitions, err := partitionsIn(path)
	if err != nil {
		return nil, err
	}
	for _, dir := range partitions {
		unlock, lockErr := datadir.LockPartition(dir)
		if lockErr != nil {
			return done, errors.Join(err, lockErr)
		}
		r, repairErr := repairPartition(dir)
		if unlock(); repairErr != nil {
			err = errors.Join(err, fmt.Errorf("repair %s: %w; the command can be repeated", dir, repairErr))
		}
		if r.KeptIn != "" || len(r.RemovedIndexes) > 0 {
			done = append(done, r)
		}
	}
	return done, err
}

func repairPartition(dir string) (repaired, error) {
	changes, keptIn, err := segment.Repair(dir)
	r := repaired{dir, keptIn, []repairChange{}, []string{}}
	for _, c := range changes {
		r.Changes = append(r.Changes, repairChange{c.File, c.PositionBytes, c.FirstOffset, c.LastOffset, c.Corrected == "", c.Corrected})
	}
	if err != nil {
		return r, err
	}
	damage, err := partition.RepairAborted(dir)
	if damage != nil && err == nil {
		r.RemovedIndexes = append(r.RemovedIndexes, damage.File)
	}
	return r, err
}

func repairTable(done []repaired) table {
	if len(done) == 0 {
		return table{{"Found no damage, and changed nothing."}}
	}
	text, notes := table{{"FILE", "BYTE", "FIRST", "LAST", "RESULT"}}, table{nil}
	for _, r := range done {
		for _, c := range r.Changes {
			result := "corrected " + c.Corrected
			if c.Lost {
				result = "LOST"
			}
			text.add(c.File, c.PositionBytes, c.FirstOffset, c.LastOffset, result)
		}
		if r.KeptIn != "" {
			notes.add("The files as they were are in " + r.KeptIn)
		}
		for _, path := range r.RemovedIndexes {
			notes.add("Removed " + path + ", which the next start rebuilds")
		}
	}
	return append(text, notes...)
}
