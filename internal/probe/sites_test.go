package probe

import (
	"bytes"
	"debug/elf"
	"errors"
	"runtime"
	"testing"
	"unsafe"
)

func ownCode(t *testing.T) (code []byte, address uint64) {
	t.Helper()
	file, err := elf.Open("/proc/self/exe")
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	text := file.Section(".text")
	if code, err = text.Data(); err != nil {
		t.Fatal(err)
	}
	return code, text.Addr
}

// The distances in Go and in the assembly must agree, whatever the assembler does.
func TestSitesAreTheStubsNOPs(t *testing.T) {
	code, address := ownCode(t)
	sites, err := FindSites(code, 0)
	if err != nil {
		t.Fatal(err)
	}
	nop := map[string]string{"amd64": "\x66\x2e\x0f\x1f\x84\x00\x00\x00\x00\x00\xc3", "arm64": "\x1f\x20\x03\xd5\xc0\x03\x5f\xd6"}[runtime.GOARCH]
	if got := code[sites.Marker:][:len(nop)]; string(got) != nop {
		t.Errorf("the marker's site holds % x, want a NOP and a return", got)
	}
	if found, read := address+uint64(sites.Switch(0)), uint64(uintptr(unsafe.Pointer(switches))); found != read {
		t.Errorf("the profiler would set switches at %#x, and the broker reads them at %#x", found, read)
	}
	if Attached() || setSwitch() != switchedOff {
		t.Errorf("switch %d is on without a profiler", setSwitch())
	}
}

func TestOtherCodeIsRefused(t *testing.T) {
	code, _ := ownCode(t)
	at := bytes.Index(code, []byte(signature))
	for _, other := range [][]byte{nil, code[:at], code[at:], code[:at+len(signature)+1]} {
		if _, err := FindSites(other, 0); !errors.Is(err, ErrNoMarkers) {
			t.Errorf("%d bytes without a whole stub gave %v", len(other), err)
		}
	}
	code[at+len(signature)]++
	if _, err := FindSites(code, 0); !errors.Is(err, ErrOtherVersion) {
		t.Errorf("another version gave %v", err)
	}
}
