// Package admin serves the HTTP endpoints for operators.
package admin

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"
)

const (
	// The port is for probes and scrapers, so it needs little of anything.
	maxConnections = 64
	maxHeaderBytes = 16 << 10
	requestTimeout = 10 * time.Second
	maxScrapes     = 8
)

// Server answers /health and pprof from the moment it starts, and /ready and
// /metrics once the broker serves clients.
type Server struct {
	http    http.Server
	addr    net.Addr
	metrics atomic.Pointer[http.Handler]
	ready   atomic.Bool
	stopped chan struct{}
}

// Start listens on address and serves in the background.
func Start(address string, logger *slog.Logger) (*Server, error) {
	return start(address, logger, requestTimeout)
}

func start(address string, logger *slog.Logger, timeout time.Duration) (*Server, error) {
	listener, err := net.Listen("tcp", address)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("listen on %s: %w", address, failure.Err)
	} else if err != nil {
		return nil, err
	}

	s := &Server{addr: listener.Addr(), stopped: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, "ok") })
	routes.HandleFunc("GET /ready", s.serveReady)
	routes.HandleFunc("GET /metrics", s.serveMetrics)
	routes.Handle("/debug/pprof/", profiles())
	s.http = http.Server{
		Handler: routes, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: timeout, WriteTimeout: timeout,
		ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelWarn),
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(netutil.LimitListener(listener, maxConnections)); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the admin port stopped", "cause", err)
		}
	}()
	return s, nil
}

// Addr returns the address that the server listens on.
func (s *Server) Addr() net.Addr { return s.addr }

// Ready marks the broker as serving clients and starts serving its metrics.
func (s *Server) Ready(metrics prometheus.Gatherer) {
	s.metrics.Store(new(promhttp.HandlerFor(metrics, promhttp.HandlerOpts{MaxRequestsInFlight: maxScrapes})))
	s.ready.Store(true)
}

// Draining marks the broker as on its way down.
func (s *Server) Draining() { s.ready.Store(false) }

// Close stops the server.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.stopped
	return err
}

func (s *Server) serveReady(w http.ResponseWriter, _ *http.Request) {
	switch {
	case s.ready.Load():
		answer(w, http.StatusOK, "ready")
	case s.metrics.Load() == nil:
		answer(w, http.StatusServiceUnavailable, "starting")
	default:
		answer(w, http.StatusServiceUnavailable, "stopping")
	}
}

func (s *Server) serveMetrics(w http.ResponseWriter, r *http.Request) {
	if handler := s.metrics.Load(); handler != nil {
		(*handler).ServeHTTP(w, r)
	} else {
		answer(w, http.StatusServiceUnavailable, "starting")
	}
}

func answer(w http.ResponseWriter, status int, text string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(status)
	_, _ = fmt.Fprintln(w, text) // nothing to do if the client has gone
}
