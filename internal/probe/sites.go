package probe

import (
	"bytes"
	"errors"
)

// The signature is in the code, so a stripped binary has it. Its last byte is
// the version of what the markers mean: raise it, in the assembly too, when that changes.
const (
	signature = "penstock\xcc\x00marks"
	version   = 1
)

// Why some code has no sites.
var (
	ErrNoMarkers    = errors.New("it has no Penstock markers")
	ErrOtherVersion = errors.New("its markers are those of another version of Penstock")
)

// Sites is where uprobes go, as positions in a file.
type Sites struct {
	Marker   int
	switches int
}

// Switch returns the position of a switch.
func (s Sites) Switch(n int) int { return s.switches + n*switchBytes }

// FindSites searches the machine code of a Penstock binary for this architecture.
// The code starts at positionBytes of its file.
func FindSites(code []byte, positionBytes int) (Sites, error) {
	at := bytes.Index(code, []byte(signature))
	sites := Sites{Marker: at - signatureDistanceBytes, switches: at + len(signature) + 1}
	if sites.Marker < 0 || sites.Switch(switchCount) > len(code) {
		return Sites{}, ErrNoMarkers
	}
	if code[at+len(signature)] != version {
		return Sites{}, ErrOtherVersion
	}
	return Sites{positionBytes + sites.Marker, positionBytes + sites.switches}, nil
}
