package kafkaapi

// ListTransactions, versions 0-2. Version 1 filters by duration, and 2 by a
// pattern for the whole id.

import (
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/errcode"
	"github.com/penstock-broker/penstock/internal/txn"
)

// maxIDPatternBytes bounds a compiled pattern, which can be thousands of times its source.
const maxIDPatternBytes = 1 << 10

func (s *Server) listTransactions(from *caller, request *kmsg.ListTransactionsRequest) *kmsg.ListTransactionsResponse {
	response := kmsg.NewPtrListTransactionsResponse()
	pattern, ok := compileIDPattern(request.TransactionalIDPattern)
	if !ok {
		response.ErrorCode = int16(errcode.InvalidRegularExpression)
		return response
	}
	var states []string
	for _, name := range distinct(request.StateFilters) {
		if slices.Contains(kmsg.TransactionStateStrings(), name) {
			states = append(states, name)
		} else {
			response.UnknownStateFilters = append(response.UnknownStateFilters, name)
		}
	}
	slices.Sort(request.ProducerIDFilters)

	nowMillis := time.Now().UnixMilli()
	listed, err := s.broker.Transactions.List(from.ctx, func(t *txn.Transaction) bool {
		_, named := slices.BinarySearch(request.ProducerIDFilters, t.Producer.ID)
		return (named || len(request.ProducerIDFilters) == 0) &&
			(len(request.StateFilters) == 0 || slices.Contains(states, t.State.String())) &&
			(request.DurationFilterMillis < 0 || nowMillis-t.StartMillis > request.DurationFilterMillis) &&
			(pattern == nil || pattern.FindString(t.ID) == t.ID) &&
			from.May(auth.Describe, auth.TransactionalID(t.ID))
	})
	response.ErrorCode = int16(errcode.Of(err))
	for _, t := range listed {
		response.TransactionStates = append(response.TransactionStates, kmsg.ListTransactionsResponseTransactionState{
			TransactionalID: t.ID, ProducerID: t.Producer.ID, TransactionState: t.State.String(),
		})
	}
	return response
}

// compileIDPattern returns nil for no pattern. Its matches are the longest, so
// one that can cover a whole id does.
func compileIDPattern(source *string) (pattern *regexp.Regexp, ok bool) {
	if source == nil || *source == "" {
		return nil, true
	}
	if len(*source) > maxIDPatternBytes {
		return nil, false
	}
	pattern, err := regexp.Compile(*source)
	if err != nil {
		return nil, false
	}
	pattern.Longest()
	return pattern, true
}
