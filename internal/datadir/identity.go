package datadir

import (
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

const (
	identityName = "penstock.json"
	// formatVersion covers everything in the directory. It rises when an older
	// broker could misread what a newer one writes.
	formatVersion = 1
)

// Identity is the content of the identity file.
type Identity struct {
	Format int `json:"format"`
	// ClusterID is empty until a broker that has peers has formed or joined their cluster.
	ClusterID string `json:"cluster_id"`
	NodeID    int32  `json:"node_id"`
	// DirectoryID tells this directory from any other that the node has had.
	DirectoryID string `json:"directory_id"`
	// Member is set once other brokers may share the metadata.
	Member bool `json:"member,omitempty"`
}

// NewTextID returns a NewID as Kafka's tools print it.
func NewTextID() string { return base64.RawURLEncoding.EncodeToString(new(NewID())[:]) }

// NewID returns a random id in the form that Kafka gives to clusters and topics.
func NewID() (id [16]byte) {
	_, _ = rand.Read(id[:]) // never fails
	// The base64 text then cannot start with a hyphen, which tools would take for a flag.
	id[0] &= 0x7f
	// Marked as a version 4 UUID, which also rules out the ids that Kafka reserves.
	id[6] = id[6]&0x0f | 0x40
	id[8] = id[8]&0x3f | 0x80
	return id
}

func readIdentity(dir string) (*Identity, error) {
	text, err := os.ReadFile(filepath.Join(dir, identityName))
	if err != nil {
		return nil, fmt.Errorf("has an unreadable %s: %w", identityName, cause(err))
	}
	// A newer format may give the other fields other types, so its number is looked at first.
	id := Identity{NodeID: -1}
	err = json.Unmarshal(text, &id)
	switch {
	case id.Format > formatVersion:
		return nil, fmt.Errorf("has format %d, but this Penstock reads up to format %d; use a newer Penstock", id.Format, formatVersion)
	case err != nil:
		return nil, fmt.Errorf("has a damaged %s: %w", identityName, err)
	case id.Format < 1 || id.NodeID < 0 || id.DirectoryID == "" || id.Member && id.ClusterID == "":
		return nil, fmt.Errorf("has a damaged %s: it needs format, cluster_id, node_id and directory_id", identityName)
	}
	return &id, nil
}

func (id *Identity) write(dir string) error {
	text, err := json.MarshalIndent(id, "", "  ")
	if err != nil {
		return err
	}
	return WriteFile(filepath.Join(dir, identityName), append(text, '\n'))
}
