package partition

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

const (
	// maxInflatedBytes caps a compressed batch. It is also what all
	// decompression off the loops may use at one time.
	maxInflatedBytes = 64 << 20
	// usualInflatedBytes is tried first off the loop, so that ordinary batches
	// are inflated side by side.
	usualInflatedBytes = 4 << 20

	// A reactor inflates for a few hundred microseconds at most. It also keeps
	// to a ratio, or one read full of tiny bombs would add up to seconds.
	loopInflatedBytesFast = 1280 << 10 // lz4 and snappy
	loopInflatedBytesSlow = 128 << 10  // gzip and zstd
	loopInflatedBytesMin  = 32 << 10
	loopInflationRatio    = 32
)

func (p *Partition) validate(data []byte, settings *config.Topic, options AppendOptions) error {
	if err := checkSize(len(data), settings); err != nil {
		return err
	}
	return p.validateRecords(data, settings, options)
}

func (p *Partition) validateRecords(data []byte, settings *config.Topic, options AppendOptions) error {
	rules := batch.Rules{
		MaxInflatedBytes: loopInflatedBytes(data),
		RequireKey:       settings.Compact,
		AllowZstd:        options.AllowZstd,
		LogAppendTime:    settings.LogAppendTime,
		NowMillis:        options.NowMillis,
		MinTimestamp:     options.NowMillis - settings.TimestampBeforeMaxMillis,
		MaxTimestamp:     options.NowMillis + min(settings.TimestampAfterMaxMillis, math.MaxInt64-options.NowMillis),
	}
	err := batch.Validate(data, &rules)
	if errors.Is(err, batch.ErrTooLarge) {
		if !options.MayBlock {
			return ErrWouldBlock
		}
		err = p.store.validateLarge(data, rules)
	}
	if err != nil {
		return refusalOf(err)
	}
	return nil
}

func loopInflatedBytes(data []byte) int {
	limitBytes := loopInflatedBytesSlow
	if len(data) >= batch.HeaderBytes {
		if codec := batch.Batch(data).Compression(); codec == batch.LZ4 || codec == batch.Snappy {
			limitBytes = loopInflatedBytesFast
		}
	}
	return min(max(len(data)*loopInflationRatio, loopInflatedBytesMin), limitBytes)
}

func (s *Store) validateLarge(data []byte, rules batch.Rules) (err error) {
	for _, limitBytes := range [...]int{usualInflatedBytes, maxInflatedBytes} {
		rules.MaxInflatedBytes = limitBytes
		s.whileInflating(limitBytes, func() { err = batch.Validate(data, &rules) })
		if !errors.Is(err, batch.ErrTooLarge) {
			return err
		}
	}
	return fmt.Errorf("%w of %d bytes", err, maxInflatedBytes)
}

// whileInflating runs work once limitBytes of the decompression budget are free.
func (s *Store) whileInflating(limitBytes int, work func()) {
	_ = s.inflation.Acquire(context.Background(), int64(limitBytes)) // fails only when a context ends
	defer s.inflation.Release(int64(limitBytes))
	work()
}

// refusalOf gives a validation error its code, and keeps it in the chain for
// protocols that report single records.
func refusalOf(cause error) error {
	code := errcode.InvalidRecord
	switch {
	case errors.Is(cause, batch.ErrCorrupt):
		code = errcode.CorruptMessage
	case errors.Is(cause, batch.ErrTimestamp):
		code = errcode.InvalidTimestamp
	case errors.Is(cause, batch.ErrCompression):
		code = errcode.UnsupportedCompressionType
	case errors.Is(cause, batch.ErrTooLarge):
		code = errcode.MessageTooLarge
	}
	return errors.Join(&errcode.Error{Code: code, Message: cause.Error()}, cause)
}
