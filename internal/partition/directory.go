package partition

import (
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// A partition's directory says whose it is in the name of an empty file,
// owner.CLUSTER-ID.TOPIC-ID, which tells a deleted topic's data from that of a
// new topic with the same name. A name needs no sync of its own, unlike
// content, and is never half written.
//
// A deleted partition is renamed to deleted.TOPIC-ID.INDEX and then removed.
const (
	ownerPrefix   = "owner."
	deletedPrefix = "deleted."
)

func (s *Store) pathOf(id ID) string { return filepath.Join(s.dir.Path, id.String()) }

func (s *Store) ownerName(topicID [16]byte) string {
	return s.ownerClusterPrefix() + hex.EncodeToString(topicID[:])
}

func (s *Store) ownerClusterPrefix() string { return ownerPrefix + s.dir.ClusterID + "." }

// readOwner returns the name of the directory's owner file, or "" if it has none.
func readOwner(path string) (string, error) {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ownerPrefix) {
			return entry.Name(), nil
		}
	}
	return "", err
}

// claimExisting reports whether the partition has a directory, and makes sure
// that it is the partition's own. One without an owner is adopted.
func (s *Store) claimExisting(id ID) (exists bool, err error) {
	path, want := s.pathOf(id), s.ownerName(id.TopicID)
	switch owner, err := readOwner(path); {
	case errors.Is(err, fs.ErrNotExist):
		return false, nil
	case err != nil:
		return false, err
	case owner == "":
		return true, os.WriteFile(filepath.Join(path, want), nil, 0o644)
	case owner != want:
		return false, fmt.Errorf("%s holds the data of another topic or cluster (%s); move it away", path, owner)
	default:
		return true, nil
	}
}

func (s *Store) makeDirectory(id ID) error {
	if err := os.Mkdir(s.pathOf(id), 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	_, err := s.claimExisting(id)
	return err
}

func (s *Store) removeIfOwned(id ID) error {
	path := s.pathOf(id)
	owner, err := readOwner(path)
	if owner != s.ownerName(id.TopicID) {
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	}
	// Unlinking gigabytes takes seconds, so that is left to the background.
	trash := filepath.Join(s.dir.Path, fmt.Sprintf("%s%x.%d", deletedPrefix, id.TopicID, id.Index))
	if os.Rename(path, trash) != nil {
		return removeOwnerLast(path, owner) // a full disk can refuse even a rename
	}
	s.removeLater(trash)
	return nil
}

// removeOwnerLast removes a directory so that what a crash leaves of it cannot be adopted.
func removeOwnerLast(path, owner string) error {
	entries, err := os.ReadDir(path)
	for _, entry := range entries {
		if entry.Name() != owner {
			err = errors.Join(err, os.RemoveAll(filepath.Join(path, entry.Name())))
		}
	}
	if err != nil {
		return err
	}
	return os.RemoveAll(path)
}

func (s *Store) removeLater(path string) {
	s.removals.submit(func() {
		if err := os.RemoveAll(path); err != nil {
			s.logger.Error("cannot remove a deleted partition; the next start tries again", "path", path, "cause", err)
		}
	})
}

// RemoveDeleted removes this cluster's partitions that were deleted or moved
// away while the broker was down or stopping. Call it before Open.
func (s *Store) RemoveDeleted(kept func(ID) bool) error {
	entries, err := os.ReadDir(s.dir.Path)
	if err != nil {
		return err
	}
	for _, entry := range slices.DeleteFunc(entries, func(e fs.DirEntry) bool { return !e.IsDir() }) {
		id, isPartition := s.identify(entry.Name())
		switch {
		case isPartition && !kept(id):
			s.logger.Info("removing a partition that was deleted or has moved", "partition", id)
			err = errors.Join(err, s.removeIfOwned(id))
		case strings.HasPrefix(entry.Name(), deletedPrefix) && !strings.Contains(entry.Name(), "-"):
			s.removeLater(filepath.Join(s.dir.Path, entry.Name()))
		}
	}
	return err
}

// identify returns which partition of this cluster a directory holds, if any.
func (s *Store) identify(name string) (ID, bool) {
	hyphen := strings.LastIndexByte(name, '-')
	index, err := strconv.ParseInt(name[hyphen+1:], 10, 32)
	if hyphen < 1 || err != nil {
		return ID{}, false
	}
	owner, _ := readOwner(filepath.Join(s.dir.Path, name)) // if it is unreadable, Open says so
	encoded, ours := strings.CutPrefix(owner, s.ownerClusterPrefix())
	topicID, err := hex.DecodeString(encoded)
	if !ours || err != nil || len(topicID) != len(ID{}.TopicID) {
		return ID{}, false
	}
	return ID{Topic: name[:hyphen], TopicID: [16]byte(topicID), Index: int32(index)}, true
}
