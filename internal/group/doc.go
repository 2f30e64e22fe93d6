// Package group coordinates consumer groups and keeps their committed offsets,
// for every wire protocol alike.
//
// Each partition of the offsets topic has a machine, which holds the groups
// that hash to it. A machine takes events and the time, and gives back records
// to store and answers to send. It has no goroutine, clock or I/O. A shard
// wraps one machine with a lock, a timer and the partition's log, and the
// Coordinator routes each request to its shard.
//
// Two rules keep answers honest. What a record says enters memory only once
// the record is in the log, so a failed append has nothing to undo. And an
// answer that rests on stored state is held back, outside the lock, until all
// that was appended before it is committed.
//
// Who is joining, syncing or pending is not stored. After a restart a group is
// as it was when it last became stable or empty.
package group
