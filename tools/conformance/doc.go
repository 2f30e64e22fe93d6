// Package conformance sends the same requests to Penstock and to Apache Kafka
// and compares the answers. Run it with "make conformance".
//
// A scenario is a function of a session. It runs once against each cluster,
// with the same seed, and asserts nothing: each exchange becomes a step, masked
// so that ids, hosts and times are alike on both sides, and the two streams of
// steps must be equal but for what differences.go lists.
//
// So that both runs send the same requests, a scenario's choices may depend on
// its seed and on compared answers, but not on the order of an unordered list,
// the value of an id or the clock.
package conformance
