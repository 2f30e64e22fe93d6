// Package bpf holds the profiler's eBPF programs, compiled from the C in ./c by "make bpf".
package bpf
