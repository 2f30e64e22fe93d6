// Package faults does harm to the built broker and checks what its clients see:
// kill -9 and SIGTERM under load, stalled readers, unfinished frames, too few
// descriptors, a full disk and damaged files. It holds only tests.
package faults
