package quota

import (
	"net/netip"
	"strconv"
	"testing"
	"time"
)

var (
	anyone = Part{Default: true}
	start  = time.Unix(1_000_000, 0)
)

func tableOf(kind Kind, limit float64, e Entity) *Table {
	return (*Table)(nil).With([]Setting{{e, Limits{Names[kind]: limit}}})
}

func TestTheMostSpecificEntityWins(t *testing.T) {
	u, c := Named("u"), Named("c")
	order := []Entity{
		{User: u, ClientID: c}, {User: u, ClientID: anyone}, {User: u}, {User: anyone, ClientID: c},
		{User: anyone, ClientID: anyone}, {User: anyone}, {ClientID: c}, {ClientID: anyone},
	}
	var table *Table
	for i, e := range order {
		table = table.With([]Setting{{e, Limits{Names[Produce]: float64(i + 1)}}})
	}
	for i, e := range order {
		limit, sharers := table.find(Produce, "u", "c")
		if limit != float64(i+1) || sharers.User.Named != e.User.Present() || sharers.ClientID.Named != e.ClientID.Present() {
			t.Errorf("with %+v first: limit %v, shared by %+v", e, limit, sharers)
		}
		if limit, _ := table.find(Fetch, "u", "c"); limit != 0 {
			t.Errorf("fetching is limited to %v", limit)
		}
		table = table.With([]Setting{{Entity: e}})
	}
	if table != nil {
		t.Error("a table without quotas is not nil")
	}
}

func TestAClientThatWaitsGetsItsRateAfterOneBurst(t *testing.T) {
	gauge := NewMeters(Window{}).Gauges(tableOf(Produce, 1000, Entity{User: anyone}), "u", "c")[Produce]
	if delay := gauge.Use(10_000, start); delay != 0 {
		t.Errorf("ten seconds' worth is delayed by %v", delay)
	}
	now := start
	for range 400 {
		now = now.Add(gauge.Use(250, now))
	}
	if took := now.Sub(start); took != 100*time.Second {
		t.Errorf("100,000 more took %v", took)
	}
	if delay := gauge.Use(11_000, now.Add(time.Hour)); delay != time.Second {
		t.Errorf("after an idle hour, eleven seconds' worth is delayed by %v", delay)
	}
}

func TestWhoSharesAMeter(t *testing.T) {
	meters, table := NewMeters(Window{Samples: 2}), tableOf(Fetch, 100, Entity{User: anyone})
	use := func(table *Table, user, clientID string, amount float64) time.Duration {
		return new(meters.Gauges(table, user, clientID)[Fetch]).Use(amount, start)
	}
	if first, same, other := use(table, "u", "a", 300), use(table, "u", "b", 100), use(table, "v", "a", 100); first != 2*time.Second || same != 3*time.Second || other != 0 {
		t.Errorf("delays %v, %v and %v", first, same, other)
	}
	if delay := use(tableOf(Fetch, 1000, Entity{User: Named("u")}), "u", "a", 0); delay != 0 {
		t.Errorf("a raised quota leaves a delay of %v", delay)
	}
}

func TestInventedClientIDsTakeBoundedMemory(t *testing.T) {
	meters, table := NewMeters(Window{}), tableOf(Produce, 1, Entity{ClientID: anyone})
	var last time.Duration
	for i := range maxMeters + 20 {
		last = new(meters.gauge(Produce, Entity{ClientID: Named(strconv.Itoa(i))}, 1)).Use(1, start)
	}
	if len(meters.byClients) != maxMeters || last != 10*time.Second {
		t.Errorf("%d meters, and the last client waits %v", len(meters.byClients), last)
	}
	new(meters.Gauges(table, "u", "later")[Produce]).Use(1, start.Add(time.Minute))
	if len(meters.byClients) != 1 {
		t.Errorf("%d meters are left a minute later", len(meters.byClients))
	}
}

func TestRequestTimeIsDelayedByOneSampleAtMost(t *testing.T) {
	gauge := NewMeters(Window{}).Gauges(tableOf(Requests, 10, Entity{User: anyone}), "u", "c")[Requests]
	if free, over, far := gauge.UseTime(time.Second, start), gauge.UseTime(50*time.Millisecond, start), gauge.UseTime(time.Hour, start); free != 0 || over != 500*time.Millisecond || far != time.Second {
		t.Errorf("delays %v, %v and %v", free, over, far)
	}
}

func TestAnAddressHasItsQuotaInAnySpelling(t *testing.T) {
	stored, err := Entity{IP: Named("0:0:0:0:0:0:0:1")}.Checked()
	if err != nil {
		t.Fatal(err)
	}
	meters, table := NewMeters(Window{}), tableOf(Connections, 5, stored)
	if own, other := meters.ConnectionGauge(table, netip.IPv6Loopback()), meters.ConnectionGauge(table, netip.MustParseAddr("127.0.0.1")); own.limit != 5 || other.Limited() {
		t.Errorf("limits %v and %v", own.limit, other.limit)
	}
}
