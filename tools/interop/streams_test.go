//go:build interop

package interop

import (
	"fmt"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/penstock-broker/penstock/internal/harness"
	"github.com/penstock-broker/penstock/tools/internal/fixture"
)

const (
	streamsApp    = "settlements"
	ordersPerWave = 2000
	customers     = 20
)

// ledger makes the input of Settlements.java and knows what must come out.
type ledger struct {
	t        *testing.T
	producer *kgo.Client
	epoch    time.Time
	settled  []record
	amounts  map[string][]int // by customer
}

// send writes one record for each order of a wave.
func (l *ledger) send(topic string, wave int, fill func(order int, r *kgo.Record)) {
	var records []*kgo.Record
	for order := wave * ordersPerWave; order < (wave+1)*ordersPerWave; order++ {
		r := &kgo.Record{Topic: topic, Key: fmt.Appendf(nil, "order-%d", order), Timestamp: l.epoch.Add(time.Duration(order) * time.Millisecond)}
		fill(order, r)
		records = append(records, r)
	}
	fixture.Must(l.t, "produce "+topic, l.producer.ProduceSync(fixture.Context(l.t), records...).FirstErr())
}

func customerOf(order int) string { return "customer-" + strconv.Itoa(order%customers) }

func (l *ledger) order(wave int) {
	l.send("orders", wave, func(order int, r *kgo.Record) { r.Value = []byte(customerOf(order)) })
}

// pay makes every seventh payment a millisecond too late for the window.
func (l *ledger) pay(wave int) {
	l.send("payments", wave, func(order int, r *kgo.Record) {
		amount := 1 + order*order%997
		r.Value = []byte(strconv.Itoa(amount))
		if order%7 == 0 {
			r.Timestamp = r.Timestamp.Add(time.Second + time.Millisecond)
			return
		}
		r.Timestamp = r.Timestamp.Add(time.Second)
		customer := customerOf(order)
		l.settled = append(l.settled, record{key: string(r.Key), value: customer + " " + string(r.Value)})
		l.amounts[customer] = append(l.amounts[customer], amount)
	})
}

// check wants each match once, and each customer's total to take in each amount once.
func (l *ledger) check(broker *harness.Process) {
	t := l.t
	expectByKey(t, fromFranzAll(fixture.ReadCommitted(t, broker, "settled")), l.settled)

	type total struct{ count, sum int }
	totals, unseen := map[string]total{}, map[string]map[int]int{}
	for customer, amounts := range l.amounts {
		unseen[customer] = map[int]int{}
		for _, amount := range amounts {
			unseen[customer][amount]++
		}
	}
	updates := fixture.ReadCommitted(t, broker, "totals")
	for _, r := range updates {
		customer := string(r.Key)
		var next total
		_, err := fmt.Sscan(string(r.Value), &next.count, &next.sum)
		fixture.Must(t, "parse a total", err)
		last := totals[customer]
		if next.count != last.count+1 || unseen[customer][next.sum-last.sum] == 0 {
			t.Fatalf("the total of %s goes from %+v to %+v, which is not one more of its payments", customer, last, next)
		}
		unseen[customer][next.sum-last.sum]--
		totals[customer] = next
	}
	if len(updates) != len(l.settled) {
		t.Errorf("the totals were updated %d times, want %d", len(updates), len(l.settled))
	}
}

func TestStreamsExactlyOnce(t *testing.T) {
	t.Parallel()
	jars := classpath(t, "apache")
	broker := startBroker(t, promptTransactionTimeouts, promptCompaction)
	for _, name := range []string{"orders", "payments", "settled", "totals"} {
		fixture.CreateTopic(t, broker, name, 2, nil)
	}
	l := &ledger{t: t, producer: fixture.Client(t, broker), epoch: time.Now().Add(-time.Minute), amounts: map[string][]int{}}
	start := func() *service {
		return startService(t, java(t, jars, "-Dorg.slf4j.simpleLogger.log.org.apache.kafka.streams.processor.internals.StoreChangelogReader=info", "io.penstock.interop.Settlements",
			"application.id="+streamsApp, "bootstrap.servers="+broker.KafkaAddr, "state.dir="+t.TempDir(),
			"statestore.cache.max.bytes=0", // every update is sent on, so one too many or too few shows
			"session.timeout.ms=6000", "heartbeat.interval.ms=1000", "repartition.purge.interval.ms=500",
			"topic.segment.ms=500", "topic.min.cleanable.dirty.ratio=0.01")...)
	}
	payAndAwaitOutput := func(app *service, wave int) {
		before, err := endOffsetSum(t, broker, "settled")
		fixture.Must(t, "list offsets", err)
		l.pay(wave)
		app.await("the first match of wave "+strconv.Itoa(wave), growsPast(t, broker, "settled", before))
	}
	awaitTotals := func(app *service) {
		app.await("the last total", func() error {
			if got := len(fixture.ReadCommitted(t, broker, "totals")); got < len(l.settled) {
				return fmt.Errorf("%d of %d updates are committed", got, len(l.settled))
			}
			return nil
		})
	}

	t.Log("the broker is killed under the application")
	app := start()
	l.order(0)
	for wave := range 3 {
		l.order(wave + 1)
		payAndAwaitOutput(app, wave)
		killAndRestart(t, broker)
	}
	awaitTotals(app)

	t.Log("the changelog is compacted and the repartition topic purged")
	app.await("compaction", func() error {
		if kept := len(fixture.ReadCommitted(t, broker, streamsApp+"-totals-changelog")); kept >= len(l.settled) {
			return fmt.Errorf("the changelog still has %d records", kept)
		}
		return nil
	})
	app.await("the purge", func() error {
		purged, err := offsetSum(t, broker, streamsApp+"-totals-repartition", (*kadm.Client).ListStartOffsets)
		if err == nil && purged == 0 {
			err = fmt.Errorf("the start offsets add up to %d", purged)
		}
		return err
	})

	t.Log("both are killed, and an instance with no local state takes over")
	l.order(4)
	payAndAwaitOutput(app, 4)
	app.Kill()
	killAndRestart(t, broker)
	app = start()
	payAndAwaitOutput(app, 3) // its orders are only in the window's changelog
	killAndRestart(t, broker)
	awaitTotals(app)
	app.stop()

	l.check(broker)
	for _, store := range []string{"window-this-join-store", "window-other-join-store", "totals"} {
		if !regexp.MustCompile(`(?m)^restored [1-9]\d* records of ` + store + `$`).MatchString(app.output()) {
			t.Errorf("the second instance restored nothing of %s", store)
		}
	}
	t.Logf("%d matches were committed and %d aborted", len(l.settled), len(fixture.ReadAll(t, broker, "settled"))-len(l.settled))
}
