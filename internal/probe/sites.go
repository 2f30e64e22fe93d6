package probe

import (
	"bytes"
	"errors"
	"fmt"
)

// The signature is in the code, so a stripped binary has it. Its last byte is
// the version of what the markers mean: raise it, in the assembly too, when that changes.
const (
	signature = "penstock\xcc\x00marks"
	version   = 1
)

// ErrNoMarkers says that some code is not Penstock's.
var ErrNoMarkers = errors.New("it has no Penstock markers")

// Sites is where uprobes go, as positions in the code that was searched.
type Sites struct {
	Marker   int
	switches int
}

// Switch returns the position of a switch.
func (s Sites) Switch(n int) int { return s.switches + n*switchBytes }

// FindSites searches the machine code of a Penstock binary for this architecture.
func FindSites(code []byte) (Sites, error) {
	at := bytes.Index(code, []byte(signature))
	sites := Sites{Marker: at - signatureDistanceBytes, switches: at + len(signature) + 1}
	if sites.Marker < 0 || sites.Switch(switchCount) > len(code) {
		return Sites{}, ErrNoMarkers
	}
	if theirs := code[at+len(signature)]; theirs != version {
		return Sites{}, fmt.Errorf("its markers are of version %d, and this program reads version %d; run the broker's own binary", theirs, version)
	}
	return sites, nil
}
