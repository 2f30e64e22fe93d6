package drive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-broker/penstock/codec/batch"
)

// Result is what a workload did.
type Result struct {
	Cost
	// Records were moved while Cost was measured. Written also counts those that came before.
	Records, Written int64
}

// Produce writes as fast as it can until the time has passed or maxRecords are written.
// Connecting, and filling the producer's buffer once, are not measured.
func Produce(ctx context.Context, library Library, shape Shape, duration time.Duration, maxRecords int64) (Result, error) {
	s, err := newSource(library, shape)
	if err != nil {
		return Result{}, err
	}
	defer s.close()
	burst := func(records int) (err error) {
		for i := 0; i < records && err == nil; i++ {
			err = s.sendNext(ctx)
		}
		return err
	}
	if err := cmp.Or(burst(bufferedRecords), s.flush(ctx)); err != nil {
		return Result{}, err
	}
	cost, err := meter(func() error {
		for began := time.Now(); ; {
			if err := burst(256); err != nil || time.Since(began) >= duration || s.sent >= maxRecords {
				return cmp.Or(err, s.flush(ctx))
			}
		}
	})
	return Result{cost, s.sent - bufferedRecords, s.sent}, err
}

// Consume has one new consumer after another read all the written records, until the time has passed.
func Consume(ctx context.Context, library Library, shape Shape, duration time.Duration, written int64) (result Result, err error) {
	pass := func() error {
		c, err := library.consumer(shape)
		if err != nil {
			return err
		}
		defer c.close()
		check := newChecker(shape)
		for see := check.see; check.count < written && err == nil; {
			err = cmp.Or(c.poll(ctx, see), check.err)
		}
		result.Records += check.count
		return err
	}
	result.Written = written
	result.Cost, err = meter(func() error {
		for began := time.Now(); ; {
			if err := pass(); err != nil || time.Since(began) >= duration {
				return err
			}
		}
	})
	return result, err
}

// Verify reads a broker's segment files, which must hold just the written records. It returns the number of batches.
func Verify(dataDir string, shape Shape, written int64) (batches int64, err error) {
	check := newChecker(shape)
	var reader batch.Reader
	var record batch.Record
	for partition := range int32(shape.Partitions) {
		paths, _ := filepath.Glob(filepath.Join(dataDir, fmt.Sprint(shape.Topic, "-", partition), "*.log")) // no match fails the count
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				return 0, err
			}
			for b := batch.Batch(data); b.CRCValid(); b = b[b.Size():] { // up to the zeros that are reserved
				_ = reader.Reset(b, 0) // Err repeats it
				for reader.Next(&record) {
					check.see(partition, record.Offset, record.Value)
				}
				if err := cmp.Or(reader.Err(), check.err); err != nil {
					return 0, err
				}
				batches++
			}
		}
	}
	if check.count != written || shape.Unbatched && batches != written {
		return 0, fmt.Errorf("the log holds %d records in %d batches, and %d were acknowledged", check.count, batches, written)
	}
	return batches, nil
}

// Exchange is a Produce request and its answer.
type Exchange struct {
	RequestBytes, AnswerBytes int
	// Decode does what the broker does to get from the request's frame to its batch.
	Decode func() (batch []byte, err error)
}

// Decode decodes a request for one record over and over. It also returns the size of the batch in it.
func Decode(library Library, times int64) (exchange Exchange, batchBytes int, cost Cost, err error) {
	var builder batch.Builder
	builder.Add(&batch.Record{Value: make([]byte, ValueBytes)})
	sent := builder.Finish(batch.Options{})
	exchange = library.Exchange(sent)
	decoded, err := exchange.Decode()
	if err != nil || !bytes.Equal(decoded, sent) {
		return Exchange{}, 0, Cost{}, errors.Join(errors.New("the request does not decode to its batch"), err)
	}
	cost, err = meter(func() (err error) {
		for i := int64(0); i < times && err == nil; i++ {
			_, err = exchange.Decode()
		}
		return err
	})
	return exchange, len(sent), cost, err
}
