// Package admin serves the HTTP endpoints for operators.
package admin

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/net/netutil"

	"github.com/penstock-broker/penstock/internal/ratelog"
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

// Options are the arguments of Listen.
type Options struct {
	Address string // HOST:PORT
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Authenticate admits a caller from beyond loopback to pprof, or says why not. Nil admits none.
	Authenticate func(context.Context, Caller) error
	Logger       *slog.Logger
}

// Caller is what a request over TLS offers as proof: a user and password, or else a verified certificate.
type Caller struct {
	User, Password string
	Certificate    *x509.Certificate
	RemoteAddr     string
}

// Listen binds the port and serves in the background.
func Listen(o Options) (*Server, error) { return start(o, requestTimeout) }

func start(o Options, timeout time.Duration) (*Server, error) {
	listener, err := net.Listen("tcp", o.Address)
	if failure, ok := errors.AsType[*net.OpError](err); ok {
		return nil, fmt.Errorf("listen on %s: %w", o.Address, failure.Err)
	} else if err != nil {
		return nil, err
	}
	return serveOn(listener, o, timeout), nil
}

func serveOn(listener net.Listener, o Options, timeout time.Duration) *Server {
	logger := ratelog.Wrap(o.Logger)
	s := &Server{addr: listener.Addr(), stopped: make(chan struct{})}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /health", func(w http.ResponseWriter, _ *http.Request) { answer(w, http.StatusOK, "ok") })
	routes.HandleFunc("GET /ready", s.serveReady)
	routes.HandleFunc("GET /metrics", s.serveMetrics)
	routes.Handle("/debug/pprof/", profiles(o.Authenticate, logger))
	s.http = http.Server{
		Handler: routes, MaxHeaderBytes: maxHeaderBytes,
		ReadTimeout: timeout, WriteTimeout: timeout,
		ErrorLog: log.New(errorLog{logger}, "", 0),
	}
	listener = netutil.LimitListener(listener, maxConnections)
	if o.TLS != nil {
		listener = tls.NewListener(listener, o.TLS)
	}
	go func() {
		defer close(s.stopped)
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			logger.Error("the admin port stopped", "cause", err)
		}
	}()
	return s
}

// errorLog gives net/http's lines one message, so that their rate can be limited.
type errorLog struct{ logger *slog.Logger }

func (l errorLog) Write(line []byte) (int, error) {
	// A check that only connects is no news.
	if text := strings.TrimSpace(string(line)); !strings.HasSuffix(text, ": EOF") {
		l.logger.Warn("a connection to the admin port failed", "cause", text)
	}
	return len(line), nil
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
