package broker

import (
	"runtime/pprof"
	"sync"
	"testing"

	"github.com/penstock-broker/penstock/internal/quota"
)

func TestWaitingRequestsDoNotEachKeepAThread(t *testing.T) {
	const requests = 500
	table := new(quota.Table).With([]quota.Setting{{Entity: quota.Entity{User: quota.Named("u")}, Limits: quota.Limits{quota.Names[quota.Requests]: 100}}})
	gauges := quota.NewMeters(quota.Window{}).Gauges(table, "u", "c")
	var waiting, finished sync.WaitGroup
	release := make(chan struct{})
	waiting.Add(requests)
	for range requests {
		finished.Go(func() { Metered(&gauges, false, func() { waiting.Done(); <-release }) })
	}
	waiting.Wait()
	if threads := pprof.Lookup("threadcreate").Count(); threads < maxPinnedThreads || threads > requests/2 {
		t.Errorf("%d threads for %d requests", threads, requests)
	}
	close(release)
	finished.Wait()
}
