package bufpool

import "testing"

func TestGetRoundsUpToASizeClass(t *testing.T) {
	for size, want := range map[int]int{0: 512, 1: 512, 512: 512, 513: 1024, MaxBytes: MaxBytes, MaxBytes + 1: MaxBytes + 1} {
		for range 2 {
			buffer := Get(size)
			if len(buffer.B) != 0 || cap(buffer.B) != want {
				t.Errorf("Get(%d) has length %d and capacity %d, want 0 and %d", size, len(buffer.B), cap(buffer.B), want)
			}
			buffer.B = append(buffer.B, 1)
			Put(buffer)
		}
	}
}
