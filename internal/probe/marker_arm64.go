package probe

const (
	switchBytes = 4
	nopWord     = 0xd503201fd503201f
	// From the marker's NOP to the signature.
	signatureDistanceBytes = 8
)
