//go:build !race

package tlswire

import "testing"

func TestRecordsCostNoAllocation(t *testing.T) {
	client, server := shakeHands(t)
	sender, receiver, sent := detachBoth(t, client, server)
	const records = 100
	message := make([]byte, 100)
	allocations := testing.AllocsPerRun(20, func() {
		sent.data = sent.data[:0]
		for range records {
			must(t, sender.Seal(message))
		}
		if n, _, err := receiver.Open(sent.data, sent.data); n != records*len(message) {
			t.Fatal(n, err)
		}
	})
	if allocations > 0 {
		t.Errorf("%d records took %v allocations", records, allocations)
	}
}
