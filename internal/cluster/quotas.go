package cluster

import (
	"context"
	"maps"

	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/quota"
)

// maxQuotaEntities keeps a change cheap, since it copies the table.
const maxQuotaEntities = 10_000

var errTooManyQuotas = errcode.New(errcode.PolicyViolation, "%d entities have quotas, which is the limit; set defaults instead", maxQuotaEntities)

// QuotaChange asks to edit the quotas of one entity. Both have been checked, and a request names an entity once.
type QuotaChange struct {
	Entity quota.Entity `json:"entity"`
	Edits  []quota.Edit `json:"edits"`
}

// ChangeQuotas returns an error or nil for each change.
func (c *Cluster) ChangeQuotas(ctx context.Context, changes []QuotaChange) []error {
	return askEach(ctx, c, changingQuotas, changes)
}

var changingQuotas = &operation[[]QuotaChange, []refusal]{
	method: "change_quotas",
	run: func(o *office, changes *[]QuotaChange) (*[]refusal, error) {
		table, refusals := o.image().Quotas, make([]refusal, len(*changes))
		var settings []quota.Setting
		count := table.Len()
		for i, change := range *changes {
			older := table.Of(change.Entity)
			next := older.Edited(change.Edits)
			switch {
			case maps.Equal(older, next):
				continue
			case older == nil && count >= maxQuotaEntities:
				refusals[i] = refusalOf(errTooManyQuotas)
				continue
			case older == nil:
				count++
			}
			settings = append(settings, quota.Setting{Entity: change.Entity, Limits: next})
		}
		if len(settings) == 0 {
			return &refusals, nil
		}
		_, err := o.commit([]record{{QuotasReplaced: settings}}, false)
		return &refusals, err
	},
}
