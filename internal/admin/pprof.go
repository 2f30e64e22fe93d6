package admin

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"strconv"
)

// maxProfileSeconds ends a profile whose client has been forgotten.
const maxProfileSeconds = 600

// profiles serves Go's own profiles, but not the command line, which may hold
// secrets. A timed profile moves its own write deadline past the server's.
func profiles(authenticate func(context.Context, Caller) error, logger *slog.Logger) http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /debug/pprof/", pprof.Index)
	routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !admit(w, r, authenticate, logger) {
			return
		}
		if seconds, _ := strconv.ParseFloat(r.URL.Query().Get("seconds"), 64); !(seconds <= maxProfileSeconds) {
			answer(w, http.StatusBadRequest, fmt.Sprintf("seconds may be at most %d", maxProfileSeconds))
		} else {
			routes.ServeHTTP(w, r)
		}
	})
}

// admit answers a request that may not see profiles, and reports whether it may.
func admit(w http.ResponseWriter, r *http.Request, authenticate func(context.Context, Caller) error, logger *slog.Logger) bool {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil && peer.Addr().IsLoopback() {
		return true
	}
	if r.TLS == nil || authenticate == nil {
		answer(w, http.StatusForbidden, "beyond loopback pprof needs authentication, which this port takes only over TLS")
		return false
	}
	caller := Caller{RemoteAddr: r.RemoteAddr}
	var offered bool
	if caller.User, caller.Password, offered = r.BasicAuth(); !offered && len(r.TLS.VerifiedChains) > 0 {
		caller.Certificate, offered = r.TLS.VerifiedChains[0][0], true
	}
	text := "beyond loopback pprof needs a client certificate, or a user and password"
	if offered {
		err := authenticate(r.Context(), caller)
		if err == nil {
			return true
		}
		// The cause could tell a stranger which users exist.
		logger.Warn("refused a request for a profile", "peer", r.RemoteAddr, "cause", err)
		text = "the credentials are wrong, or give no right to pprof; the broker's log says which"
	}
	w.Header().Set("WWW-Authenticate", `Basic realm="penstock", charset="UTF-8"`)
	answer(w, http.StatusUnauthorized, text)
	return false
}
