package cluster

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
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
	if from == hclog.Error && !slices.ContainsFunc(args, routine) && !strings.HasPrefix(message, "peer has newer term") {
		level = slog.LevelError
	}
	s.logger.Log(context.Background(), level, "raft: "+message, args...)
}

// routine is true of the errors that a stopped broker, or one that needs a snapshot, causes again and again.
func routine(arg any) bool {
	err, _ := arg.(error)
	return errors.Is(err, errUndelivered) || errors.Is(err, raft.ErrLogNotFound) || errors.Is(err, raft.ErrNothingNewToSnapshot)
}
