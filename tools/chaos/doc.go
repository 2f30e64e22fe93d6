// Package chaos runs a cluster of real brokers, each in a network namespace,
// and kills, pauses, cuts off and wipes them under load. It holds only tests,
// behind the build tag "chaos". docs/testing.md says what must hold.
package chaos
