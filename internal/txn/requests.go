package txn

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/penstock-broker/penstock/internal/errcode"
)

// maxIDBytes is the most that a record's key can hold.
const maxIDBytes = math.MaxInt16

func checkID(id string) error {
	if id == "" || len(id) > maxIDBytes {
		return errcode.New(errcode.InvalidRequest, "a transactional id has from 1 to %d bytes, not %d", maxIDBytes, len(id))
	}
	return nil
}

func (c *Coordinator) ask(ctx context.Context, id string, event func(*machine) decision) (outcome, error) {
	s, err := c.shardOf(id)
	if err != nil {
		return outcome{}, err
	}
	return s.ask(ctx, id, event)
}

// InitProducer fences the id's earlier producers and returns a new one. If a
// transaction is open it starts to abort it and fails with
// CONCURRENT_TRANSACTIONS, which clients retry.
func (c *Coordinator) InitProducer(ctx context.Context, request *InitRequest) (Producer, error) {
	result, err := c.ask(ctx, request.ID, func(m *machine) decision { return m.initProducer(request) })
	if err != nil {
		return NoProducer, err
	}
	return result.producer, nil
}

// AddPartitions implements Registrar. It adds all of the partitions or none.
func (c *Coordinator) AddPartitions(ctx context.Context, request *AddRequest) []error {
	errs := make([]error, len(request.Partitions))
	_, err := c.ask(ctx, request.ID, func(m *machine) decision {
		if request.VerifyOnly {
			return m.verify(request, errs)
		}
		return m.add(request)
	})
	for i := range errs {
		errs[i] = cmp.Or(err, errs[i])
	}
	return errs
}

// End commits or aborts, and returns the producer of the next transaction. The
// outcome is final once it is stored, but End also gives the markers a moment,
// so that as a rule the records are visible when it returns.
func (c *Coordinator) End(ctx context.Context, request *EndRequest) (Producer, error) {
	result, err := c.ask(ctx, request.ID, func(m *machine) decision { return m.end(request) })
	if err != nil {
		return NoProducer, err
	}
	if result.writes() {
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		await(ctx, result.completed)
	}
	return result.producer, nil
}

// Describe returns a transactional id's latest transaction.
func (c *Coordinator) Describe(ctx context.Context, id string) (Transaction, error) {
	var found Transaction
	_, err := c.ask(ctx, id, func(m *machine) decision {
		e := m.entries[id]
		if e == nil {
			return refuse(errcode.New(errcode.TransactionalIDNotFound, "no producer has used this transactional id, or it has expired"))
		}
		found = e.Transaction
		return decision{}
	})
	return found, err
}

// List returns the ids that this broker coordinates and keep accepts, in order.
// They are shared, and must not be modified.
func (c *Coordinator) List(ctx context.Context, keep func(*Transaction) bool) ([]*Transaction, error) {
	var listed []*Transaction
	for _, s := range c.allShards() {
		var all []*Transaction
		_, err := s.ask(ctx, "", func(m *machine) decision {
			for _, e := range m.entries {
				all = append(all, &e.Transaction)
			}
			return decision{}
		})
		if err != nil && errcode.Of(err) != errcode.NotCoordinator {
			return nil, err
		}
		listed = append(listed, slices.DeleteFunc(all, func(t *Transaction) bool { return !keep(t) })...)
	}
	slices.SortFunc(listed, func(a, b *Transaction) int { return strings.Compare(a.ID, b.ID) })
	return listed, nil
}
