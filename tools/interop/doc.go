// Package interop runs real Kafka clients, tools and applications against the
// built broker. Its tests need kcat, a JDK, Maven, Python and Node.js, so they
// are behind the build tag "interop": run "make interop". With
// PENSTOCK_INTEROP_BROKER=kafka they run against Apache Kafka, which checks the
// tests themselves.
package interop
