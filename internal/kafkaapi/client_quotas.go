// DescribeClientQuotas and AlterClientQuotas, versions 0-1. Unlike Kafka, an ip
// must be an address, since the broker looks up no names for a client.

package kafkaapi

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/broker"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/quota"
)

const ipEntity = "ip"

var entityTypes = []string{"user", "client-id", ipEntity}

var (
	errEntityType     = errcode.New(errcode.InvalidRequest, "an entity has each of user, client-id and ip at most once, and nothing else")
	errRepeatedEntity = errcode.New(errcode.InvalidRequest, "the request names the entity more than once")
)

// partOf returns nil for an unknown type.
func partOf(e *quota.Entity, entityType string) *quota.Part {
	if i := slices.Index(entityTypes, entityType); i >= 0 {
		return [...]*quota.Part{&e.User, &e.ClientID, &e.IP}[i]
	}
	return nil
}

func (s *Server) describeClientQuotas(from *caller, request *kmsg.DescribeClientQuotasRequest) *kmsg.DescribeClientQuotasResponse {
	if err := cmp.Or(from.Need(auth.DescribeConfigs, auth.Cluster), checkQuotaFilter(request.Components)); err != nil {
		return &kmsg.DescribeClientQuotasResponse{ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err)}
	}
	response := &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
	for setting := range s.broker.Cluster.Image().Quotas.All() {
		var entry kmsg.DescribeClientQuotasResponseEntry
		for _, entityType := range entityTypes {
			if part := partOf(&setting.Entity, entityType); part.Named {
				entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &part.Name})
			} else if part.Default {
				entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
			}
		}
		misses := func(c kmsg.DescribeClientQuotasRequestComponent) bool {
			return !componentMatches(&c, partOf(&setting.Entity, c.EntityType))
		}
		if slices.ContainsFunc(request.Components, misses) || request.Strict && len(entry.Entity) != len(request.Components) {
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(setting.Limits)) {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: name, Value: setting.Limits[name]})
		}
		response.Entries = append(response.Entries, entry)
	}
	return response
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) error {
	var seen quota.Entity
	for _, c := range components {
		part := partOf(&seen, c.EntityType)
		switch {
		case part == nil && c.EntityType != "":
			return errcode.New(errcode.UnsupportedVersion, "%.100q is not a type of entity; they are %v", c.EntityType, entityTypes)
		case part == nil || part.Present():
			return errEntityType
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny || (c.Match != nil) != (c.MatchType == kmsg.QuotasMatchTypeExact):
			return errcode.New(errcode.InvalidRequest, "a filter matches a name, which it must give, or else the default or any name")
		}
		part.Default = true
	}
	if len(components) == 0 {
		return nil
	}
	_, err := seen.Checked()
	return err
}

func componentMatches(c *kmsg.DescribeClientQuotasRequestComponent, part *quota.Part) bool {
	switch c.MatchType {
	case kmsg.QuotasMatchTypeExact:
		name := *c.Match
		if stored, err := (quota.Entity{IP: quota.Named(name)}).Checked(); c.EntityType == ipEntity && err == nil {
			name = stored.IP.Name
		}
		return *part == quota.Named(name)
	case kmsg.QuotasMatchTypeDefault:
		return part.Default
	default:
		return part.Present()
	}
}

func (s *Server) alterClientQuotas(from *caller, request *kmsg.AlterClientQuotasRequest) *kmsg.AlterClientQuotasResponse {
	denial := from.Need(auth.AlterConfigs, auth.Cluster)
	changes, faults := make([]cluster.QuotaChange, len(request.Entries)), map[*cluster.QuotaChange]error{}
	mentions := map[quota.Entity]int{}
	for i := range request.Entries {
		changes[i], faults[&changes[i]] = quotaChange(&request.Entries[i])
		mentions[changes[i].Entity]++
	}
	ctx, cancel := from.within(controllerTimeoutMillis)
	defer cancel()
	response, answered := kmsg.NewPtrAlterClientQuotasResponse(), map[quota.Entity]bool{}
	for i, err := range broker.WhereAllowed(changes, func(c *cluster.QuotaChange) error {
		if err := cmp.Or(denial, faults[c]); err != nil || mentions[c.Entity] == 1 {
			return err
		}
		return errRepeatedEntity
	}, func(valid []cluster.QuotaChange) []error {
		if request.ValidateOnly {
			return make([]error, len(valid))
		}
		return s.broker.Cluster.ChangeQuotas(ctx, valid)
	}) {
		if entity := changes[i].Entity; faults[&changes[i]] == nil {
			if answered[entity] {
				continue
			}
			answered[entity] = true
		}
		entry := kmsg.AlterClientQuotasResponseEntry{ErrorCode: int16(errcode.Of(err)), ErrorMessage: errcode.MessageOf(err)}
		for _, part := range request.Entries[i].Entity {
			entry.Entity = append(entry.Entity, kmsg.AlterClientQuotasResponseEntryEntity(part))
		}
		response.Entries = append(response.Entries, entry)
	}
	return response
}

func quotaChange(entry *kmsg.AlterClientQuotasRequestEntry) (change cluster.QuotaChange, err error) {
	for _, asked := range entry.Entity {
		part := partOf(&change.Entity, asked.Type)
		if part == nil || part.Present() {
			return cluster.QuotaChange{}, errEntityType
		}
		if part.Default = asked.Name == nil; !part.Default {
			*part = quota.Named(*asked.Name)
		}
	}
	for _, op := range entry.Ops {
		edit := quota.Edit{Name: op.Key, Remove: op.Remove}
		if !op.Remove {
			edit.Value = op.Value // a removal may carry NaN, which JSON cannot
		}
		change.Edits = append(change.Edits, edit)
	}
	if change.Entity, err = change.Entity.Checked(); err != nil {
		return change, err
	}
	return change, change.Entity.CheckEdits(change.Edits)
}
