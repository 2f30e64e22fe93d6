// Package txn coordinates transactions, in the classic protocol and in
// transaction version 2, where every transaction ends its producer's epoch.
//
// Each partition of the transaction topic has a machine, which holds the
// transactional ids that hash to it. A machine takes a request and the time,
// and decides what to store and what to answer. It has no goroutine, clock or
// I/O. A shard wraps one machine with a lock and the partition's log, and the
// Coordinator routes each request to its shard.
//
// A decision enters memory only once it is in the log, so a failed append has
// nothing to undo. Its answer, and its markers, wait until the log has
// committed it:
//
//	Empty ─add─▶ Ongoing ─end─▶ PrepareCommit ─markers─▶ CompleteCommit ─add─▶ Ongoing
//	                     └────▶ PrepareAbort  ─markers─▶ CompleteAbort
//
// A prepared transaction can only complete, whoever loads it.
package txn
