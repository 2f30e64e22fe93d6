// Package behaviour has no code. Its tests are one table of what the broker
// does, run over both protocols and from each to the other.
package behaviour
