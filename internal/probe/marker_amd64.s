#include "textflag.h"

// func mark(event, span, a, b, c uint64, text *byte)
TEXT ·mark(SB), NOSPLIT|NOFRAME, $0-48
	MOVQ event+0(FP), DI
	MOVQ span+8(FP), SI
	MOVQ a+16(FP), DX
	MOVQ b+24(FP), CX
	MOVQ c+32(FP), R8
	MOVQ text+40(FP), R9

	// Newer kernels turn this ten-byte NOP into a call, which is cheaper than a breakpoint.
	QUAD $0x000000841f0f2e66
	WORD $0
	RET

	PCALIGN $64
	QUAD    $0x6b636f74736e6570 // the signature
	QUAD    $0x01736b72616d00cc
	QUAD    $0x9090909090909090 // the switches
	QUAD    $0x9090909090909090

// func switchAddress() *switchWords
TEXT ·switchAddress(SB), NOSPLIT, $0-8
	LEAQ ·mark+80(SB), AX
	MOVQ AX, ret+0(FP)
	RET
