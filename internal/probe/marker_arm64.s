#include "textflag.h"

#define SWITCHES4 NOOP; NOOP; NOOP; NOOP

// func mark(event, span, a, b, c uint64, text *byte)
TEXT ·mark(SB), NOSPLIT|NOFRAME, $0-48
	MOVD event+0(FP), R0
	MOVD span+8(FP), R1
	MOVD a+16(FP), R2
	MOVD b+24(FP), R3
	MOVD c+32(FP), R4
	MOVD text+40(FP), R5
	NOOP
	RET

	WORD $0x736e6570 // the signature
	WORD $0x6b636f74
	WORD $0x616d00cc
	WORD $0x01736b72
	SWITCHES4
	SWITCHES4
	SWITCHES4
	SWITCHES4

// func switchAddress() *switchWords
TEXT ·switchAddress(SB), NOSPLIT, $0-8
	MOVD $·mark+48(SB), R0
	MOVD R0, ret+0(FP)
	RET
