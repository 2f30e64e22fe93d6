package cluster

import (
	"context"
	"io"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// newRaftLogger sends raft's lines to logger. All but errors go at debug level:
// raft warns of routine things, such as the election that every start has.
func newRaftLogger(logger *slog.Logger) hclog.Logger {
	intercept := hclog.NewInterceptLogger(&hclog.LoggerOptions{Output: io.Discard, Level: hclog.Off})
	intercept.RegisterSink(raftSink{logger})
	return intercept
}

type raftSink struct{ logger *slog.Logger }

func (s raftSink) Accept(_ string, from hclog.Level, message string, args ...any) {
	level := slog.LevelDebug
	if from == hclog.Error {
		level = slog.LevelError
	}
	s.logger.Log(context.Background(), level, "raft: "+message, args...)
}
