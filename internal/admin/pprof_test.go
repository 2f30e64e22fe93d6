package admin

import (
	"compress/gzip"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"
)

func TestProfilesAreForTheLocalMachineOnly(t *testing.T) {
	const local = "127.0.0.1:5000"
	for _, c := range []struct {
		peer, path string
		want       int
	}{
		{local, "", http.StatusOK},
		{"[::1]:5000", "heap", http.StatusOK},
		{"[::ffff:127.0.0.1]:5000", "goroutine?debug=1", http.StatusOK},
		{local, "cmdline", http.StatusNotFound},
		{local, "profile?seconds=86400", http.StatusBadRequest},
		{"192.0.2.1:5000", "", http.StatusForbidden},
		{"[2001:db8::1]:5000", "heap", http.StatusForbidden},
		{"", "profile", http.StatusForbidden},
	} {
		request, response := httptest.NewRequest(http.MethodGet, "/debug/pprof/"+c.path, nil), httptest.NewRecorder()
		request.RemoteAddr = c.peer
		request.Header.Set("X-Forwarded-For", "127.0.0.1")
		if profiles(nil, slog.Default()).ServeHTTP(response, request); response.Code != c.want {
			t.Errorf("%q from %q gives %d, want %d", c.path, c.peer, response.Code, c.want)
		}
	}
}

func TestAProfileMayOutlastTheTimeouts(t *testing.T) {
	s, err := start(Options{Address: "127.0.0.1:0", Logger: slog.Default()}, 1500*time.Millisecond)
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	began := time.Now()
	response, err := http.Get("http://" + s.Addr().String() + "/debug/pprof/profile?seconds=2")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	profile, err := gzip.NewReader(response.Body)
	if err == nil {
		_, err = io.ReadAll(profile)
	}
	if took := time.Since(began); err != nil || took < 2*time.Second {
		t.Errorf("got %s after %v: %v", response.Status, took, err)
	}
}
