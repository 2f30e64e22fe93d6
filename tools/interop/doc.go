// Package interop runs real Kafka clients, on their default settings, against
// the built broker. Its tests need kcat, a JDK and Maven, so they are behind the
// build tag "interop": run "make interop". With PENSTOCK_INTEROP_BROKER=kafka
// they run against Apache Kafka, which checks the tests themselves.
package interop
