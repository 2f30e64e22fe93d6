package main

import (
	"bytes"
	"os"
	"syscall"
	"time"
)

// Twice a second, this leaks one of everything that the soak test measures.
func init() {
	go func() {
		for range time.Tick(500 * time.Millisecond) {
			go func() {
				held := bytes.Repeat([]byte{1}, 256<<10)
				_, _ = syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
				_, _ = syscall.Mmap(-1, 0, 4096, syscall.PROT_READ, syscall.MAP_SHARED|syscall.MAP_ANON)
				time.Sleep(24 * time.Hour)
				_, _ = os.Stdout.Write(held)
			}()
		}
	}()
}
