// Package probe marks the steps of a request for "penstock profile", and times
// requests for the metrics.
//
// A marker is a call of one assembly stub, whose first instruction is a NOP
// that the profiler puts a uprobe on. Go's own functions would not do: a uprobe
// there costs twenty times as much, and a return probe breaks their stacks.
//
// The broker chooses the requests to mark, so the others take no trap. It learns
// how many from the switches, which are NOPs that never run. The profiler puts a
// uprobe on one, and the broker sees that its code has changed there. So the two
// need no channel, and the kernel turns the switch off however the profiler ends.
//
//	stub:  argument loads | NOP | return | ... | signature | switches
package probe

import (
	"sync/atomic"
	"unsafe"
)

// What a marker says. internal/profile/bpf/c/requests.h reads these.
const (
	EventBlank = iota
	EventReceive
	EventBegin
	EventStage
	EventEnd
	EventDrop
)

// What the text of an EventStage is.
const (
	TextNone = iota
	TextClient
	TextTopic
)

// Switch n, up to MaxShift, has one request in 2ⁿ marked.
const (
	MaxShift       = 14
	SwitchAdaptive = MaxShift + 1
	switchCount    = SwitchAdaptive + 1
	switchedOff    = -1
)

// mark puts its arguments where C's calling convention has them.
//
//go:noescape
func mark(event, span, a, b, c uint64, text *byte)

type switchWords [switchCount * switchBytes / 8]uint64

func switchAddress() *switchWords

var switches = switchAddress()

// Attached reports whether a profiler wants markers.
func Attached() bool {
	if compiledIn {
		for i := range switches {
			if atomic.LoadUint64(&switches[i]) != nopWord {
				return true
			}
		}
	}
	return false
}

// setSwitch returns the lowest switch that is on, which serves every profiler.
func setSwitch() int {
	const switchBits, perWord = 8 * switchBytes, 8 / switchBytes
	for i := range switchCount {
		changed := atomic.LoadUint64(&switches[i/perWord]) ^ nopWord
		if changed>>(i%perWord*switchBits)&(1<<switchBits-1) != 0 {
			return i
		}
	}
	return switchedOff
}

// emit is not inlined, so that the marked code holds a test and a call and no more.
//
//go:noinline
func emit(event uint64, s Span, a, b, c uint64, text string) {
	hits[s%MaxReactors].Add(1)
	mark(event, uint64(s), a, b, c, unsafe.StringData(text))
}
