// Package monitoring tests the Grafana dashboard and the Prometheus alert rules
// in this directory against a running broker. docs/monitoring.md says how to use them.
package monitoring
