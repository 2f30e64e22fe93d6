package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/penstock-broker/penstock/internal/bench/load"
	"github.com/penstock-broker/penstock/internal/bench/report"
)

const handshakesPerSecond = 100

var handshakeRate = report.Metric{Name: "handshakes per second", Unit: "handshakes"}

// besideHandshakes measures a plaintext client before, beside and after them, so that the machine's drift cancels.
func besideHandshakes() scenario {
	run := func(ctx context.Context, t *trial) (report.Sample, error) {
		b, isBroker := t.contender.(*broker)
		if !isBroker || b.tls == nil {
			return nil, nil
		}
		config := b.tls
		b.tls = nil // for the load
		defer func() { b.tls = config }()
		w, bounds := load.New(t.topic, load.Idle.Traffic), load.Run{Duration: t.duration}
		s, err := b.stageProduce(ctx, w, true)
		if err != nil {
			return nil, err
		}
		s.deferral = 0
		var alone, beside load.Result
		var rate float64
		// The whole is metered only to tell when a JVM has warmed up.
		sample, err := t.perform(ctx, s, func() (load.Result, error) {
			var aloneErr, besideErr, handshakeErr error
			alone, aloneErr = w.Produce(ctx, bounds)
			rate, handshakeErr = shakeHandsDuring(ctx, b.nodes[0].Listeners[tlsListener], config, func() {
				beside, besideErr = w.Produce(ctx, load.Run{Duration: 2 * t.duration})
			})
			after, afterErr := w.Produce(ctx, bounds)
			if err := errors.Join(aloneErr, besideErr, handshakeErr, afterErr); err != nil {
				return load.Result{}, err
			}
			alone.Latency.Merge(after.Latency)
			return beside, nil
		})
		if err != nil {
			return nil, err
		}
		maps.Copy(sample, tailRise(newSample(alone, usage{}), sample))
		sample[handshakeRate] = rate
		return sample, nil
	}
	return scenario{
		name: "tls-handshakes", workload: fmt.Sprintf("5,000 plaintext requests a second beside %d TLS handshakes", handshakesPerSecond),
		metrics: []report.Metric{p99Rise, p99, p99Alone, p50, handshakeRate}, maxWarmUp: time.Minute, run: run,
	}
}

// shakeHandsDuring makes full handshakes, one at a time, while run runs. It returns how many it made in a second.
func shakeHandsDuring(ctx context.Context, addr string, config *tls.Config, run func()) (perSecond float64, err error) {
	// The client's half of the work gets a thread that yields to the generator, or it would count as the broker's delay.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + 1))
	stop, stopped := make(chan struct{}), make(chan error)
	began, count := time.Now(), 0
	go func() {
		runtime.LockOSThread() // never undone, so that the thread ends with its low priority
		err := unix.SchedSetAttr(0, &unix.SchedAttr{Policy: unix.SCHED_IDLE, Nice: 19}, 0)
		ticks := time.NewTicker(time.Second / handshakesPerSecond)
		defer ticks.Stop()
		for ; err == nil; count++ {
			select {
			case <-ticks.C:
				err = shakeHands(ctx, addr, config)
			case <-stop:
				stopped <- nil
				return
			}
		}
		stopped <- fmt.Errorf("shake hands with %s: %w", addr, err)
	}()
	run()
	close(stop)
	err = <-stopped
	return float64(count) / time.Since(began).Seconds(), err
}

func shakeHands(ctx context.Context, addr string, config *tls.Config) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	conn, err := (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return err
	}
	return conn.Close()
}
