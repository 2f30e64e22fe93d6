package cluster

import "github.com/hashicorp/raft"

// IsController reports whether this broker leads the metadata quorum.
func (c *Cluster) IsController() bool { return c.quorum.raft.State() == raft.Leader }
