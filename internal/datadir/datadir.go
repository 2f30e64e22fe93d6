// Package datadir opens a broker's data directory: it takes the lock, checks
// the format version and says whose data the directory holds.
//
//	penstock.lock   locked while a broker runs
//	penstock.json   format version, and the ids of cluster, node and directory
//	metadata/       the raft log and its snapshots
//	TOPIC-N/        one partition's log
//
// Only the name of a partition's directory ends in a hyphen and digits, so no
// topic can collide with the rest.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"golang.org/x/sys/unix"
)

const (
	lockName     = "penstock.lock"
	metadataName = "metadata"

	dirMode  = 0o750
	fileMode = 0o640
)

var partitionName = regexp.MustCompile(`^[a-zA-Z0-9._-]+-[0-9]+$`)

// Dir is a locked data directory.
type Dir struct {
	Path string // absolute
	Identity

	forCluster bool
	lock       *os.File
}

// Open locks the directory at path for a lone broker with the given id, and sets
// it up if it is new. An error is one line that names the directory.
func Open(path string, nodeID int32) (*Dir, error) { return openDir(path, nodeID, false) }

// OpenForCluster is Open for a broker that has peers. It leaves a new directory without a cluster id.
func OpenForCluster(path string, nodeID int32) (*Dir, error) { return openDir(path, nodeID, true) }

func openDir(path string, nodeID int32, forCluster bool) (*Dir, error) {
	absolute, err := filepath.Abs(path)
	if err != nil {
		return nil, fmt.Errorf("data directory %s: %w", path, err)
	}
	d := &Dir{Path: absolute, forCluster: forCluster}
	if err := d.open(nodeID); err != nil {
		if d.lock != nil {
			_ = d.lock.Close()
		}
		return nil, fmt.Errorf("data directory %s %w", absolute, err)
	}
	return d, nil
}

// open returns errors that read on from the directory's name.
func (d *Dir) open(nodeID int32) error {
	if err := apartFromKafka(d.Path); err != nil {
		return err
	}
	if err := makeDurably(d.Path); err != nil {
		return fmt.Errorf("cannot be created: %w", cause(err))
	}
	// Before the lock file is made, so that another program's directory is left as it was.
	if _, err := d.inspect(nodeID); err != nil {
		return err
	}
	if err := d.takeLock(); err != nil {
		return err
	}
	// Again, because another broker may have set the directory up in between.
	id, err := d.inspect(nodeID)
	if err != nil {
		return err
	}
	d.Identity = Identity{Format: formatVersion, NodeID: nodeID, DirectoryID: NewTextID()}
	if id != nil {
		d.Identity = *id
	}
	if d.ClusterID == "" && !d.forCluster {
		d.ClusterID = NewTextID()
	}
	if id == nil || *id != d.Identity {
		if err := d.write(d.Path); err != nil {
			return unwritable(err)
		}
	}
	if err := makeDurably(d.MetadataPath()); err != nil {
		return unwritable(err)
	}
	return nil
}

// inspect returns the directory's identity, or nil if the directory is free to be given one.
func (d *Dir) inspect(nodeID int32) (*Identity, error) {
	id, err := readIdentity(d.Path)
	if err == nil {
		if id.NodeID != nodeID {
			return nil, fmt.Errorf("belongs to node %d, but node.id is %d", id.NodeID, nodeID)
		}
		if id.Member && !d.forCluster {
			return nil, fmt.Errorf("belongs to a member of cluster %s, which cannot run alone; start it with --peers", id.ClusterID)
		}
		return id, nil
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	if entries, _ := os.ReadDir(d.MetadataPath()); len(entries) > 0 {
		return nil, fmt.Errorf("has %s/ but no %s; restore that file or choose another directory", metadataName, identityName)
	}
	return nil, d.requireNoPartitions(identityName)
}

func (d *Dir) takeLock() (err error) {
	if err := unix.Access(d.Path, unix.W_OK); err != nil {
		return unwritable(err)
	}
	d.lock, err = os.OpenFile(filepath.Join(d.Path, lockName), os.O_RDWR|os.O_CREATE, fileMode)
	if err != nil {
		return unwritable(err)
	}
	err = unix.Flock(int(d.lock.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errors.New("is in use by another broker")
	}
	if err != nil {
		return fmt.Errorf("cannot be locked: %w", err)
	}
	return nil
}

// Amend changes the directory's identity durably. No other goroutine may be reading it.
func (d *Dir) Amend(change func(*Identity)) error {
	next := d.Identity
	if change(&next); next == d.Identity {
		return nil
	}
	if err := next.write(d.Path); err != nil {
		return fmt.Errorf("data directory %s %w", d.Path, unwritable(err))
	}
	d.Identity = next
	return nil
}

// MetadataPath is the directory for the raft log and its snapshots.
func (d *Dir) MetadataPath() string { return filepath.Join(d.Path, metadataName) }

// RequireNoPartitions must pass before the metadata is started afresh. A broker
// deletes partitions that its metadata does not know, so with the metadata
// lost it would delete them all.
func (d *Dir) RequireNoPartitions() error {
	if err := d.requireNoPartitions("raft state in " + metadataName + "/"); err != nil {
		return fmt.Errorf("data directory %s %w", d.Path, err)
	}
	return nil
}

func (d *Dir) requireNoPartitions(missing string) error {
	entries, err := os.ReadDir(d.Path)
	if err != nil {
		return fmt.Errorf("cannot be read: %w", cause(err))
	}
	for _, entry := range entries {
		if !entry.Type().IsRegular() && partitionName.MatchString(entry.Name()) {
			return fmt.Errorf("has partitions (such as %s) but no %s; restore it or choose another directory", entry.Name(), missing)
		}
	}
	return nil
}

// Close releases the lock.
func (d *Dir) Close() error {
	// A child process that is between fork and exec shares the descriptor, so closing alone may not unlock.
	return errors.Join(unix.Flock(int(d.lock.Fd()), unix.LOCK_UN), d.lock.Close())
}

func unwritable(err error) error { return fmt.Errorf("is not writable: %w", cause(err)) }

// cause drops the operation and path from err, since the message already names the directory.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}
