package partition

import (
	"errors"
	"sync"

	"github.com/penstock-broker/penstock/codec/batch"
	"github.com/penstock-broker/penstock/internal/config"
)

const (
	// loopRecompressedBytes is the most that a reactor compresses, and only with
	// the codecs that do that in a few hundred microseconds.
	loopRecompressedBytes = 128 << 10

	// Kafka's default level of lz4 is the fast compressor.
	fastLZ4Level = 9
	// From this level on a zstd encoder takes tens of megabytes.
	largeZstdLevel = 10
)

var rewriters = sync.Pool{New: func() any { return new(batch.Rewriter) }}

// storedCodec is how a topic wants its batches compressed.
type storedCodec struct {
	codec batch.Compression
	level int
}

// recompression reports whether compression.type asks for another codec than data's.
func recompression(data []byte, settings *config.Topic) (to storedCodec, needed bool) {
	switch settings.CompressionType {
	case "uncompressed":
		to = storedCodec{codec: batch.None}
	case "gzip":
		to = storedCodec{batch.Gzip, settings.GzipLevel}
	case "snappy":
		to = storedCodec{codec: batch.Snappy}
	case "lz4":
		to = storedCodec{batch.LZ4, settings.LZ4Level}
	case "zstd":
		to = storedCodec{batch.Zstd, settings.ZstdLevel}
	default:
		return to, false
	}
	return to, len(data) >= batch.HeaderBytes && batch.Batch(data).Compression() != to.codec
}

func (c storedCodec) fast() bool {
	return c.codec == batch.None || c.codec == batch.Snappy || (c.codec == batch.LZ4 && c.level == fastLZ4Level)
}

// budgetBytes is the share of the decompression budget that it takes to recompress inflatedBytes.
func (c storedCodec) budgetBytes(inflatedBytes int) int {
	if c.codec == batch.Zstd && c.level >= largeZstdLevel {
		return maxInflatedBytes
	}
	return min(2*inflatedBytes, maxInflatedBytes)
}

// appendRecompressed is Append for a batch that is stored in another codec. As
// in Kafka, max.message.bytes holds for it both as sent and as stored.
func (p *Partition) appendRecompressed(data []byte, to storedCodec, settings *config.Topic, options AppendOptions) (appended Appended, err error) {
	if !options.MayBlock && (!to.fast() || len(data) > loopRecompressedBytes) {
		return Appended{}, ErrWouldBlock
	}
	if len(data) > settings.MaxMessageBytes {
		return Appended{}, checkSize(len(data), settings)
	}
	if err := p.validateRecords(data, settings, options); err != nil {
		return Appended{}, err
	}
	rewriter, _ := rewriters.Get().(*batch.Rewriter)
	defer rewriters.Put(rewriter)
	attempt := func(limitBytes int) {
		var stored batch.Batch
		if stored, err = rewriter.Recompress(data, limitBytes, to.codec, to.level); err == nil {
			err = checkSize(len(stored), settings)
		}
		if err == nil {
			appended, err = p.append(stored, settings, options)
		}
	}
	if !options.MayBlock {
		if attempt(min(loopInflatedBytes(data), loopRecompressedBytes)); errors.Is(err, batch.ErrTooLarge) {
			err = ErrWouldBlock
		}
		return appended, err
	}
	for _, limitBytes := range [...]int{usualInflatedBytes, maxInflatedBytes} {
		p.store.whileInflating(to.budgetBytes(max(limitBytes, len(data))), func() { attempt(limitBytes) })
		if !errors.Is(err, batch.ErrTooLarge) {
			return appended, err
		}
	}
	return Appended{}, refusalOf(err)
}
