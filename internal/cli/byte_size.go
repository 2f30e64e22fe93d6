package cli

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"
)

var sizeSyntax = regexp.MustCompile(`^(?i)(\d+(?:\.\d+)?) ?(?:([KMG])(i?))?B?$`)

// parseBytes reads a size such as 512, 50MiB or 1.5GB.
func parseBytes(text string) (bytes float64, ok bool) {
	parts := sizeSyntax.FindStringSubmatch(text)
	if parts == nil {
		return 0, false
	}
	bytes, _ = strconv.ParseFloat(parts[1], 64) // too many digits give infinity
	if prefix := strings.ToUpper(parts[2]); prefix != "" {
		bytes *= math.Pow(map[bool]float64{true: 1000, false: 1024}[parts[3] == ""], float64(1+strings.Index("KMG", prefix)))
	}
	return bytes, true
}

// byteSize is a number of bytes, as a flag.
type byteSize int64

func (s *byteSize) Set(text string) error {
	bytes, ok := parseBytes(text)
	if !ok || bytes < 1 || bytes > 1<<60 {
		return errors.New("give a number of bytes, such as 512MiB or 2GB")
	}
	*s = byteSize(bytes)
	return nil
}

func (s *byteSize) String() string { return byteCount(int64(*s)) }

func (*byteSize) Type() string { return "bytes" }
