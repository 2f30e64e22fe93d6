//go:build !race

package group

import (
	"fmt"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/penstock-broker/penstock/internal/errcode"
)

func TestTheCeilingBoundsTheRealHeap(t *testing.T) {
	const limitBytes = 8 << 20
	joinWith := func(change func(r *JoinRequest, name string)) func(*machine, int) {
		return func(m *machine, i int) {
			request := newJoin()
			change(request, fmt.Sprint(i))
			m.join(1, request)
		}
	}
	beatWith := func(change func(r *ConsumerHeartbeatRequest, name string)) func(*machine, int) {
		return func(m *machine, i int) {
			request := &ConsumerHeartbeatRequest{Group: "g", Topics: []string{"u"}, Owned: []PartitionID{}}
			change(request, fmt.Sprint(i))
			m.consumerHeartbeat(1, request)
		}
	}
	for name, grow := range map[string]func(m *machine, i int){
		"groups of one offset":        func(m *machine, i int) { m.commit(1, newCommit(fmt.Sprint(i), 1, "")) },
		"groups of nine offsets":      func(m *machine, i int) { m.commit(1, newCommit(fmt.Sprint(i), 9, "")) },
		"groups of many offsets":      func(m *machine, i int) { m.commit(1, newCommit(fmt.Sprint(i), 900, "m")) },
		"groups of one static member": joinWith(func(r *JoinRequest, name string) { r.Group, r.InstanceID = name, &name }),
		"groups of one pending id":    joinWith(func(r *JoinRequest, name string) { r.Group, r.RequireMemberID = name, true }),
		"transactions": func(m *machine, i int) {
			request := newCommit(fmt.Sprint(i/100), 100, "")
			request.Offsets, request.Transaction = request.Offsets[i%100:][:1], &Transaction{ProducerID: int64(i)}
			m.commit(1, request)
		},
		"groups of one consumer": beatWith(func(r *ConsumerHeartbeatRequest, name string) { r.Group, r.InstanceID, r.Regex = name, &name, new("u") }),
		"consumers": beatWith(func(r *ConsumerHeartbeatRequest, name string) {
			r.Group, r.InstanceID = name[max(0, len(name)-2):], &name
		}),
		"assigned partitions": beatWith(func(r *ConsumerHeartbeatRequest, name string) { r.Group, r.Topics = name, []string{"t"} }),
		"subscribed topics": beatWith(func(r *ConsumerHeartbeatRequest, name string) {
			for i := range 100 {
				r.Topics = append(r.Topics, fmt.Sprint(name, "-", i))
			}
		}),
		"pending ids": joinWith(func(r *JoinRequest, _ string) { r.RequireMemberID = true }),
		"members":     joinWith(func(r *JoinRequest, name string) { r.InstanceID = &name }),
		"protocols": joinWith(func(r *JoinRequest, name string) {
			for i := range 100 {
				r.Protocols = append(r.Protocols, Protocol{Name: fmt.Sprint(name, "-", i)})
			}
		}),
	} {
		t.Run(name, func(t *testing.T) {
			before := liveHeapBytes()
			r := newRig(t)
			r.grown["t"], r.grown["u"] = 1000, -2
			m := r.m
			m.newUUID, m.memory.limitBytes = randomUUID, limitBytes
			m.settings.Consumer.Defaults.AssignmentInterval = time.Hour
			for i := 0; !settle(m); i++ {
				if i > limitBytes/offsetOverheadBytes {
					t.Fatal("growth was never refused")
				}
				grow(m, i)
			}
			if held := liveHeapBytes() - before; held > limitBytes || m.usedBytes < limitBytes*9/10 {
				t.Errorf("the heap holds %d bytes, and %d of %d are charged", held, m.usedBytes, limitBytes)
			}
			runtime.KeepAlive(m)
		})
	}
}

// settle drains a machine into a log that keeps nothing.
func settle(m *machine) (refused bool) {
	for w, ok := m.nextWrite(); ok; w, ok = m.nextWrite() {
		w.done(nil)
	}
	answers, _ := m.takeOutput()
	return slices.ContainsFunc(answers, func(a answer) bool { return errcode.Of(a.err) == errcode.CoordinatorNotAvailable })
}
