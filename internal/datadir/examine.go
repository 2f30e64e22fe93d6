package datadir

import (
	"fmt"
	"path/filepath"
)

// Examine returns the identity of an existing directory, or nil if it has none yet, or
// else what Open would refuse it for. It changes nothing and takes no lock.
func Examine(path string, nodeID int32, forCluster bool) (*Identity, error) {
	id, err := (&Dir{Path: path, forCluster: forCluster}).inspect(nodeID)
	if err != nil {
		return nil, fmt.Errorf("%s %w", path, err)
	}
	return id, nil
}

// LockPath is the file that a running broker keeps open and locked.
func LockPath(path string) string { return filepath.Join(path, lockName) }
