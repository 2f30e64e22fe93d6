package remote

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Entity is whom a quota binds: a name for some of "user", "client-id" and "ip". A nil name is the default.
type Entity map[string]*string

// String puts the user first, as in "user=ann client-id=<default>".
func (e Entity) String() string {
	var parts []string
	for _, kind := range slices.Backward(slices.Sorted(maps.Keys(e))) {
		parts = append(parts, kind+"="+*cmp.Or(e[kind], new("<default>")))
	}
	return strings.Join(parts, " ")
}

// Includes reports whether e has every part of other.
func (e Entity) Includes(other Entity) bool {
	for kind, wanted := range other {
		if name, has := e[kind]; !has || (name == nil) != (wanted == nil) || name != nil && *name != *wanted {
			return false
		}
	}
	return true
}

// Quota is an entity's limits, under Kafka's names.
type Quota struct {
	Entity Entity             `json:"entity"`
	Limits map[string]float64 `json:"limits"`
}

// Quotas returns every quota, in the order of the entities' texts.
func (o *Operator) Quotas(ctx context.Context) ([]Quota, error) { return quotasAt(ctx, o.through) }

func quotasAt(ctx context.Context, broker kmsg.Requestor) ([]Quota, error) {
	response, err := (&kmsg.DescribeClientQuotasRequest{}).RequestWith(ctx, broker)
	if err != nil {
		return nil, coded(err, "")
	}
	quotas := []Quota{}
	for _, entry := range response.Entries {
		q := Quota{Entity{}, map[string]float64{}}
		for _, part := range entry.Entity {
			q.Entity[part.Type] = part.Name
		}
		for _, limit := range entry.Values {
			q.Limits[limit.Key] = limit.Value
		}
		quotas = append(quotas, q)
	}
	slices.SortFunc(quotas, func(a, b Quota) int { return cmp.Compare(a.Entity.String(), b.Entity.String()) })
	return quotas, refusal(response.ErrorCode, response.ErrorMessage)
}

// LimitsOf returns the limits that are set on exactly that entity.
func LimitsOf(quotas []Quota, entity Entity) map[string]float64 {
	for _, q := range quotas {
		if len(q.Entity) == len(entity) && q.Entity.Includes(entity) {
			return q.Limits
		}
	}
	return nil
}

// AlterQuota sets the limits of q, or removes them, and leaves the entity's others.
func (o *Operator) AlterQuota(ctx context.Context, q Quota, remove bool) error {
	var entry kmsg.AlterClientQuotasRequestEntry
	for kind, name := range q.Entity {
		entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: name})
	}
	for key, value := range q.Limits {
		entry.Ops = append(entry.Ops, kmsg.AlterClientQuotasRequestEntryOp{Key: key, Value: value, Remove: remove})
	}
	response, err := (&kmsg.AlterClientQuotasRequest{Entries: []kmsg.AlterClientQuotasRequestEntry{entry}}).RequestWith(ctx, o.through)
	switch {
	case err != nil:
		return coded(err, "")
	case len(response.Entries) != 1:
		return errMiscounted
	case response.Entries[0].ErrorCode != 0:
		return refusal(response.Entries[0].ErrorCode, response.Entries[0].ErrorMessage)
	}
	o.cluster.awaitEveryBroker(ctx, func(ctx context.Context, broker kmsg.Requestor) bool {
		quotas, err := quotasAt(ctx, broker)
		known := LimitsOf(quotas, q.Entity)
		return err != nil || !slices.ContainsFunc(entry.Ops, func(op kmsg.AlterClientQuotasRequestEntryOp) bool { return (known[op.Key] == op.Value) == remove })
	})
	return nil
}
