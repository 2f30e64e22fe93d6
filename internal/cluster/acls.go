package cluster

import (
	"context"
	"slices"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// maxACLBytes is room for about 100,000 ACLs with short names.
	maxACLBytes = 16 << 20
	// maxACLBytesPerChange bounds one request. It is a single raft entry, so that no broker
	// ever enforces an allowance without the denial that came with it.
	maxACLBytesPerChange = 2 << 20
	// maxFilterTests holds the controller for about a second at worst.
	maxFilterTests = 100_000_000
)

var (
	errACLBytes      = errcode.New(errcode.PolicyViolation, "the cluster's ACLs would take more than %d bytes, which is the limit", maxACLBytes)
	errACLChangeSize = errcode.New(errcode.PolicyViolation, "one request may create or delete at most %d bytes of ACLs, about 10,000; split it", maxACLBytesPerChange)
	errFilterTests   = errcode.New(errcode.PolicyViolation, "the request has too many filters for this many ACLs; split it")
)

type aclsRecord struct {
	Added   []auth.ACL `json:"added,omitempty"`
	Removed []auth.ACL `json:"removed,omitempty"`
}

// CreateACLs stores all of the ACLs, which have passed their Check, or none.
func (c *Cluster) CreateACLs(ctx context.Context, acls []auth.ACL) error {
	if sizeOfACLs(acls) > maxACLBytesPerChange {
		return errACLChangeSize
	}
	_, err := creatingACLs.ask(ctx, c, &acls)
	return err
}

var creatingACLs = &operation[[]auth.ACL, none]{
	method: "create_acls",
	run: func(o *office, acls *[]auth.ACL) (*none, error) {
		stored := o.image().ACLs
		added := slices.DeleteFunc(slices.Clone(*acls), stored.Has)
		if len(added) == 0 {
			return &none{}, nil
		}
		if stored.SizeBytes()+sizeOfACLs(added) > maxACLBytes {
			return nil, errACLBytes
		}
		_, err := o.commit([]record{{ACLsChanged: &aclsRecord{Added: added}}}, false)
		return &none{}, err
	},
}

// DeleteACLs removes what the filters match, all or none of it, and returns the matches of each.
func (c *Cluster) DeleteACLs(ctx context.Context, filters []auth.Filter) ([][]auth.ACL, error) {
	matches, err := deletingACLs.ask(ctx, c, &filters)
	if err != nil {
		return nil, err
	}
	return *matches, nil
}

var deletingACLs = &operation[[]auth.Filter, [][]auth.ACL]{
	method: "delete_acls",
	run: func(o *office, filters *[]auth.Filter) (*[][]auth.ACL, error) {
		stored := o.image().ACLs.List()
		if len(stored)*len(*filters) > maxFilterTests {
			return nil, errFilterTests
		}
		matches, sizeBytes := make([][]auth.ACL, len(*filters)), 0
		for i, filter := range *filters {
			for j := range stored {
				if filter.Matches(&stored[j]) {
					matches[i] = append(matches[i], stored[j])
				}
			}
			if sizeBytes += sizeOfACLs(matches[i]); sizeBytes > maxACLBytesPerChange {
				return nil, errACLChangeSize
			}
		}
		if sizeBytes == 0 {
			return &matches, nil
		}
		// A full disk must not keep a right from being taken away.
		_, err := o.commit([]record{{ACLsChanged: &aclsRecord{Removed: slices.Concat(matches...)}}}, sizeBytes <= entryTargetBytes)
		return &matches, err
	},
}

func sizeOfACLs(acls []auth.ACL) (sizeBytes int) {
	for i := range acls {
		sizeBytes += acls[i].SizeBytes()
	}
	return sizeBytes
}
