package probe

const (
	switchBytes = 1
	nopWord     = 0x9090909090909090
	// From the marker's NOP to the signature.
	signatureDistanceBytes = 34
)
