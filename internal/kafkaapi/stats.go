package kafkaapi

import "github.com/penstock-broker/penstock/internal/metrics/tally"

// Budgets returns the state of the endpoint's bounds on memory.
func (s *Server) Budgets() []tally.Budget {
	return []tally.Budget{
		s.gate.Budget("kafka_control"),
		tally.NearlyFull("fetch_sessions", s.fetchBudget.stateBytes.Load(), maxFetchStateBytes),
	}
}
