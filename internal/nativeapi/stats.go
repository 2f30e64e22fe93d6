package nativeapi

import "github.com/penstock-broker/penstock/internal/metrics/tally"

// Budgets returns the state of the endpoint's bounds on memory.
func (s *Server) Budgets() []tally.Budget { return []tally.Budget{s.gate.Budget("native_control")} }
