package kafkaapi

import (
	"context"
	"time"
)

var adminAPIs = []api{
	control(0, 13, largeRequestBytes, (*Server).metadata).widening(),
	control(2, 7, largeRequestBytes, (*Server).createTopics).widening(),
	control(1, 6, largeRequestBytes, (*Server).deleteTopics),
	control(1, 4, largeRequestBytes, (*Server).describeConfigs).widening(),
}

// within bounds an admin request by its timeout. Several clients send zero when
// the application gave none, so that waits as long as the change takes.
func (c *caller) within(timeoutMillis int32) (context.Context, context.CancelFunc) {
	if timeoutMillis <= 0 {
		return context.WithCancel(c.ctx)
	}
	return context.WithTimeout(c.ctx, time.Duration(timeoutMillis)*time.Millisecond)
}
