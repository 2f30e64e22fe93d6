package admin

import (
	"fmt"
	"net/http"
	"net/http/pprof"
	"net/netip"
	"strconv"
)

// maxProfileSeconds ends a profile whose client has been forgotten.
const maxProfileSeconds = 600

// profiles serves Go's own profiles, but not the command line, which may hold
// secrets. A timed profile moves its own write deadline past the server's.
func profiles() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("GET /debug/pprof/", pprof.Index)
	routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	routes.HandleFunc("GET /debug/pprof/trace", pprof.Trace)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if peer, err := netip.ParseAddrPort(r.RemoteAddr); err != nil || !peer.Addr().IsLoopback() {
			answer(w, http.StatusForbidden, "pprof is served only to the broker's own machine, over loopback, because this port has no authentication")
		} else if seconds, _ := strconv.ParseFloat(r.URL.Query().Get("seconds"), 64); !(seconds <= maxProfileSeconds) {
			answer(w, http.StatusBadRequest, fmt.Sprintf("seconds may be at most %d", maxProfileSeconds))
		} else {
			routes.ServeHTTP(w, r)
		}
	})
}
