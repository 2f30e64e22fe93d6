package netloop

// interest is what a descriptor is watched for. It is never both: a connection
// that cannot send is not read.
type interest uint8

const (
	interestNone interest = iota
	interestRead
	interestWrite
	// interestSignal reports each write to an eventfd or expiry of a timerfd
	// once, so neither needs reading.
	interestSignal
)

// poller tells a reactor which descriptors are ready.
type poller interface {
	watch(fd int, from, to interest) error
	// discard closes a descriptor that is no longer watched, once the kernel has let go of it.
	discard(fd int)
	// run gives the loop its turns until it is stopping.
	run() error
	close() error
}
