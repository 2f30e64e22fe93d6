package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/penstock-broker/penstock/internal/datadir"
)

// snapshotFile keeps the newest snapshot in one file. It stands in for raft's
// FileSnapshotStore, which creates a file in order to open, and so may not start
// on a full disk, and which passes over a damaged snapshot without an error.
//
// The file is sealed as records are, around a line of JSON and then the state.
type snapshotFile struct {
	path string

	mu     sync.Mutex
	newest *raft.SnapshotMeta // nil if there is none
}

type snapshotHeader struct {
	RaftVersion        raft.SnapshotVersion `json:"raft_version"`
	Index              uint64               `json:"index"`
	Term               uint64               `json:"term"`
	Configuration      []byte               `json:"configuration"` // as raft encodes it in its log
	ConfigurationIndex uint64               `json:"configuration_index"`
}

func (h *snapshotHeader) id() string { return fmt.Sprintf("%d-%d", h.Term, h.Index) }

func (h *snapshotHeader) meta(stateBytes int) *raft.SnapshotMeta {
	return &raft.SnapshotMeta{
		Version: h.RaftVersion, ID: h.id(), Index: h.Index, Term: h.Term, Size: int64(stateBytes),
		Configuration: raft.DecodeConfiguration(h.Configuration), ConfigurationIndex: h.ConfigurationIndex,
	}
}

func openSnapshotFile(path string) (*snapshotFile, error) {
	s := &snapshotFile{path: path}
	meta, _, err := s.read()
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("the snapshot cannot be read: %w", err)
	}
	s.newest = meta
	return s, nil
}

func (s *snapshotFile) read() (*raft.SnapshotMeta, []byte, error) {
	sealed, err := os.ReadFile(s.path)
	if err != nil {
		return nil, nil, err
	}
	content, err := unseal(sealed)
	if err != nil {
		return nil, nil, err
	}
	line, state, _ := bytes.Cut(content, []byte{'\n'})
	var header snapshotHeader
	if err := json.Unmarshal(line, &header); err != nil {
		return nil, nil, err
	}
	return header.meta(len(state)), state, nil
}

// index is that of the last entry that the snapshot covers, or 0 with no snapshot.
func (s *snapshotFile) index() uint64 {
	if all, _ := s.List(); len(all) > 0 {
		return all[0].Index
	}
	return 0
}

func (s *snapshotFile) List() ([]*raft.SnapshotMeta, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest == nil {
		return nil, nil
	}
	return []*raft.SnapshotMeta{s.newest}, nil
}

func (s *snapshotFile) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	meta, state, err := s.read()
	if err != nil {
		return nil, nil, err
	}
	if meta.ID != id {
		return nil, nil, fmt.Errorf("snapshot %s has been replaced by %s", id, meta.ID)
	}
	return meta, io.NopCloser(bytes.NewReader(state)), nil
}

func (s *snapshotFile) Create(version raft.SnapshotVersion, index, term uint64,
	configuration raft.Configuration, configurationIndex uint64, _ raft.Transport,
) (raft.SnapshotSink, error) {
	return &snapshotSink{file: s, header: snapshotHeader{
		RaftVersion: version, Index: index, Term: term,
		Configuration: raft.EncodeConfiguration(configuration), ConfigurationIndex: configurationIndex,
	}}, nil
}

// snapshotSink gathers the state in memory, where the image it came from already is.
type snapshotSink struct {
	bytes.Buffer
	file   *snapshotFile
	header snapshotHeader
}

func (k *snapshotSink) ID() string { return k.header.id() }

func (*snapshotSink) Cancel() error { return nil }

func (k *snapshotSink) Close() error {
	line, err := json.Marshal(k.header)
	if err != nil {
		return err
	}
	s := k.file
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.newest != nil && s.newest.Index > k.header.Index {
		return fmt.Errorf("snapshot %s is older than %s", k.ID(), s.newest.ID)
	}
	if err := datadir.WriteFile(s.path, seal(append(append(line, '\n'), k.Bytes()...))); err != nil {
		return err
	}
	s.newest = k.header.meta(k.Len())
	return nil
}
