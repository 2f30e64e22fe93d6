package ratelog

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodIsCutShortAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		logger := Wrap(slog.New(slog.NewTextHandler(&out, nil)))
		for i := range 100 {
			logger.With("peer", i).Warn("flood")
		}
		logger.Warn("other")
		if got := strings.Count(out.String(), "msg=flood"); got != burstLines {
			t.Errorf("%d lines passed, want %d", got, burstLines)
		}
		if !strings.Contains(out.String(), "msg=other") {
			t.Error("the flood hid a different message")
		}

		time.Sleep(time.Second)
		logger.Warn("flood")
		if !strings.HasSuffix(out.String(), "msg=flood suppressed=90\n") {
			t.Errorf("no count of the dropped lines in:\n%s", out.String())
		}
	})
}
