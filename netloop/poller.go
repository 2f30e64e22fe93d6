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
	// run calls ready for each event until ready returns false.
	run(ready func(fd int) bool) error
	close() error
}
