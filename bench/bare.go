package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/penstock-broker/penstock/internal/bench/bare"
	"github.com/penstock-broker/penstock/internal/bench/host"
	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
	"github.com/penstock-broker/penstock/internal/harness"
)

const (
	bareName = "bare"

	// bareCommand makes this program the bare server: it reads a bare.Spec as JSON and prints its address.
	bareCommand = "bare-server"
)

var bareEntrant = entrant{name: bareName, prepare: func(_ context.Context, v *venue) (contender, error) {
	self, err := os.Executable()
	return &bareServer{argv: slices.Concat(v.pin, []string{self, bareCommand}), dir: filepath.Join(v.dataDir, bareName)}, err
}}

func serveBare(ctx context.Context) error {
	var spec bare.Spec
	if err := json.NewDecoder(os.Stdin).Decode(&spec); err != nil {
		return fmt.Errorf("read what to serve: %w", err)
	}
	server, err := bare.Listen(spec)
	if err != nil {
		return err
	}
	defer server.Close()
	addr, err := server.Addr()
	if err != nil {
		return err
	}
	fmt.Println(addr)
	return server.Serve(ctx)
}

// bareServer has nothing to keep warm, so each stage is a new process.
type bareServer struct {
	argv  []string
	dir   string
	child *harness.Child
}

func (*bareServer) facts() []report.Fact { return nil }

func (*bareServer) compilesItself() bool { return false }

func (b *bareServer) close() {
	if b.child != nil {
		b.child.Kill()
	}
}

// maxDelivered is the most batches in one answer to a consumer that has fallen behind.
const maxDelivered = 64

func (b *bareServer) stageProduce(ctx context.Context, w *load.Workload, store bool) (*stage, error) {
	if err := os.Mkdir(b.dir, 0o750); err != nil {
		return nil, err
	}
	spec := bare.Spec{Answer: w.CannedProduce()}
	for batches := 1; w.Traffic().Consumers > 0 && batches <= maxDelivered; batches++ {
		head, records, tail := w.CannedFetch(batches)
		spec.Deliveries = append(spec.Deliveries, slices.Concat(head, records, tail))
	}
	if store {
		spec.StoreDir = b.dir
	}
	s, err := b.start(ctx, w, spec)
	if err == nil && store {
		s.verify = b.verifyStored
	}
	return s, err
}

func (b *bareServer) verifyStored(_ context.Context, produced load.Result) error {
	storedBytes, err := host.TreeBytes(b.dir)
	if err == nil && storedBytes != produced.RequestBytes {
		return fmt.Errorf("%d bytes were stored, but %d were sent", storedBytes, produced.RequestBytes)
	}
	return err
}

func (b *bareServer) stageFetch(ctx context.Context, w *load.Workload, sizeBytes int64) (*stage, error) {
	head, records, tail := w.CannedFetch(0)
	source := filepath.Join(b.dir, "records")
	if err := errors.Join(os.Mkdir(b.dir, 0o750), writeRepeated(source, records, sizeBytes)); err != nil {
		return nil, err
	}
	return b.start(ctx, w, bare.Spec{Answer: head, Source: source, RangeBytes: len(records), Tail: tail})
}

func writeRepeated(path string, piece []byte, atLeastBytes int64) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	for written := int64(0); written < atLeastBytes && err == nil; written += int64(len(piece)) {
		_, err = file.Write(piece)
	}
	return errors.Join(err, file.Close())
}

func (b *bareServer) start(ctx context.Context, w *load.Workload, spec bare.Spec) (*stage, error) {
	input, err := json.Marshal(spec)
	if err != nil {
		return nil, err
	}
	output, childOutput, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer output.Close()
	cmd := harness.Command(b.argv...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), childOutput, os.Stderr
	b.child, err = harness.StartChild(cmd)
	if err = errors.Join(err, childOutput.Close()); err != nil {
		return nil, err
	}
	at := load.Endpoint{Canned: true}
	if _, err := fmt.Fscanln(output, &at.Addr); err != nil {
		return nil, fmt.Errorf("read the bare server's address: %w", err)
	}
	return &stage{pids: []int{b.child.PID()}, dataDir: b.dir, clear: b.clear}, w.Use(ctx, at)
}

func (b *bareServer) clear(context.Context) error {
	b.close()
	return os.RemoveAll(b.dir)
}
