package admin

import (
	"log/slog"
	"net/http"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
)

func TestReadinessFollowsTheBrokersLife(t *testing.T) {
	s, err := Listen(Options{Address: "127.0.0.1:0", Logger: slog.Default()})
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	want := func(when, path string, status int) {
		t.Helper()
		response, err := http.Get("http://" + s.Addr().String() + path)
		if err != nil {
			t.Fatal(err)
		}
		defer response.Body.Close()
		if response.StatusCode != status {
			t.Errorf("%s, %s gives %s, want %d", when, path, response.Status, status)
		}
	}
	want("starting", "/health", http.StatusOK)
	want("starting", "/ready", http.StatusServiceUnavailable)
	s.Ready(prometheus.NewRegistry())
	want("serving", "/ready", http.StatusOK)
	s.Draining()
	want("stopping", "/ready", http.StatusServiceUnavailable)
	want("stopping", "/health", http.StatusOK)
	want("stopping", "/metrics", http.StatusOK)
}
