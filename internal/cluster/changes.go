package cluster

import (
	"context"
	"slices"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// CreatePartitions grows those topics for which that is valid, and returns an
// error or nil for each. With validateOnly it gives the same answers and changes nothing.
func (c *Cluster) CreatePartitions(ctx context.Context, growths []Growth, validateOnly bool) []error {
	if validateOnly {
		return errorsIn(planGrowth(c.Image(), growths))
	}
	return askEach(ctx, c, growingTopics, growths)
}

var growingTopics = &operation[[]Growth, []refusal]{
	method: "create_partitions",
	run: func(o *office, growths *[]Growth) (*[]refusal, error) {
		refusals, err := o.carryOut(planGrowth(o.image(), *growths), false)
		return &refusals, err
	},
}

// AlterSettings makes those of the alterations that are valid, each whole or
// not at all, and returns an error or nil for each. With validateOnly it gives
// the same answers and changes nothing.
func (c *Cluster) AlterSettings(ctx context.Context, alterations []Alteration, validateOnly bool) []error {
	if validateOnly {
		return errorsIn(planAlterations(c.Image(), alterations))
	}
	return askEach(ctx, c, alteringSettings, alterations)
}

var alteringSettings = &operation[[]Alteration, []refusal]{
	method: "alter_settings",
	run: func(o *office, alterations *[]Alteration) (*[]refusal, error) {
		// Shortening retention is a way to free a full disk.
		essential := !slices.ContainsFunc(*alterations, func(a Alteration) bool { return !a.concernsOnlyRetention() })
		refusals, err := o.carryOut(planAlterations(o.image(), *alterations), essential)
		o.tick() // the new settings may allow an election, or make an ISR large enough
		return &refusals, err
	},
}

func errorsIn(decisions []decision) []error {
	errs := make([]error, len(decisions))
	for i, d := range decisions {
		errs[i] = d.err
	}
	return errs
}

// askEach returns an error or nil for each item.
func askEach[Item any](ctx context.Context, c *Cluster, op *operation[[]Item, []refusal], items []Item) []error {
	refusals, err := op.ask(ctx, c, &items)
	if err == nil && len(*refusals) != len(items) {
		err = errcode.New(errcode.UnknownServerError, "the controller answered %d of %d items", len(*refusals), len(items))
	}
	errs := make([]error, len(items))
	for i := range errs {
		if errs[i] = err; err == nil {
			errs[i] = errorOf((*refusals)[i])
		}
	}
	return errs
}

// ChangeISR proposes changes for partitions that this broker leads. Only the image tells what came of them.
func (c *Cluster) ChangeISR(ctx context.Context, changes []ISRChange) error {
	_, err := changingISR.ask(ctx, c, &isrProposal{Leader: c.self.ID, Changes: changes})
	return err
}

type isrProposal struct {
	Leader  int32       `json:"leader"`
	Changes []ISRChange `json:"changes"`
}

var changingISR = &operation[isrProposal, none]{
	method: "change_isr",
	run: func(o *office, request *isrProposal) (*none, error) {
		return &none{}, o.commitAll(o.controller.ChangeISR(o.image(), request.Leader, request.Changes))
	},
}

// ElectLeaders holds elections. The error is for the request as a whole.
func (c *Cluster) ElectLeaders(ctx context.Context, election Election) ([]PartitionResult, error) {
	return partitionResults(electing.ask(ctx, c, &election))
}

var electing = &operation[Election, []partitionOutcome]{
	method: "elect_leaders",
	run: func(o *office, election *Election) (*[]partitionOutcome, error) {
		return o.changePartitions(o.controller.Elect(o.image(), *election))
	},
}

// Reassign starts or cancels moves of partitions. The error is for the request as a whole.
func (c *Cluster) Reassign(ctx context.Context, moves []Reassignment) ([]PartitionResult, error) {
	return partitionResults(reassigning.ask(ctx, c, &moves))
}

var reassigning = &operation[[]Reassignment, []partitionOutcome]{
	method: "reassign",
	run: func(o *office, moves *[]Reassignment) (*[]partitionOutcome, error) {
		return o.changePartitions(o.controller.Reassign(o.image(), *moves))
	},
}

// partitionOutcome is a PartitionResult on its way from the controller.
type partitionOutcome struct {
	PartitionRef
	Refusal refusal `json:"refusal,omitempty"`
}

func (o *office) changePartitions(results []PartitionResult, records []record) (*[]partitionOutcome, error) {
	outcomes := make([]partitionOutcome, len(results))
	for i, r := range results {
		outcomes[i] = partitionOutcome{PartitionRef: r.PartitionRef, Refusal: refusalOf(r.Err)}
	}
	return &outcomes, o.commitAll(records)
}

func partitionResults(outcomes *[]partitionOutcome, err error) ([]PartitionResult, error) {
	if err != nil {
		return nil, err
	}
	results := make([]PartitionResult, len(*outcomes))
	for i, outcome := range *outcomes {
		results[i] = PartitionResult{PartitionRef: outcome.PartitionRef, Err: errorOf(outcome.Refusal)}
	}
	return results, nil
}
