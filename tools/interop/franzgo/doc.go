// Package franzgo runs franz-go's own integration tests against the built
// broker, or against the brokers in KGO_SEEDS: "make interop" runs it.
package franzgo
