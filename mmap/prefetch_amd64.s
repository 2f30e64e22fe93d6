#include "textflag.h"

// func prefetch(at *byte)
TEXT ·prefetch(SB), NOSPLIT|NOFRAME, $0-8
	MOVQ       at+0(FP), AX
	PREFETCHT1 (AX)
	RET
