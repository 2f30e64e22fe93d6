package batch

import (
	"encoding/binary"
	"math/bits"
)

const (
	xxPrime1 = 2654435761
	xxPrime2 = 2246822519
	xxPrime3 = 3266489917
	xxPrime4 = 668265263
	xxPrime5 = 374761393
)

// xxhash32 is XXH32 with seed 0, the checksum of LZ4 frames. The lz4 library
// does not export its own.
func xxhash32(p []byte) uint32 {
	length, sum := uint32(len(p)), uint32(xxPrime5)
	if len(p) >= 16 {
		lanes := [4]uint32{(xxPrime1 + xxPrime2) % (1 << 32), xxPrime2, 0, 1<<32 - xxPrime1}
		for ; len(p) >= 16; p = p[16:] {
			for i := range lanes {
				lanes[i] = bits.RotateLeft32(lanes[i]+binary.LittleEndian.Uint32(p[4*i:])*xxPrime2, 13) * xxPrime1
			}
		}
		sum = bits.RotateLeft32(lanes[0], 1) + bits.RotateLeft32(lanes[1], 7) +
			bits.RotateLeft32(lanes[2], 12) + bits.RotateLeft32(lanes[3], 18)
	}
	sum += length
	for ; len(p) >= 4; p = p[4:] {
		sum = bits.RotateLeft32(sum+binary.LittleEndian.Uint32(p)*xxPrime3, 17) * xxPrime4
	}
	for _, b := range p {
		sum = bits.RotateLeft32(sum+uint32(b)*xxPrime5, 11) * xxPrime1
	}
	sum = (sum ^ sum>>15) * xxPrime2
	sum = (sum ^ sum>>13) * xxPrime3
	return sum ^ sum>>16
}
