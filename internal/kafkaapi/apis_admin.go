package kafkaapi

import (
	"context"

	"github.com/penstock-broker/penstock/internal/admission"
)

var adminAPIs = []api{
	control(0, 13, largeRequestBytes, (*Server).metadata).widening(),
	control(2, 7, largeRequestBytes, (*Server).createTopics).changing(),
	control(1, 6, largeRequestBytes, (*Server).deleteTopics),
	control(0, 2, largeRequestBytes, (*Server).deleteRecords),
	control(1, 4, largeRequestBytes, (*Server).describeConfigs).widening(),
	control(0, 3, largeRequestBytes, (*Server).createPartitions).changing(),
	control(0, 2, largeRequestBytes, (*Server).alterConfigs).changing(),
	control(0, 1, largeRequestBytes, (*Server).incrementalAlterConfigs).changing(),
	control(0, 1, smallRequestBytes, (*Server).listConfigResources).widening(),
	control(0, 2, smallRequestBytes, (*Server).describeCluster),
	control(0, 0, largeRequestBytes, (*Server).describeTopicPartitions).widening(),
	control(1, 5, largeRequestBytes, (*Server).describeLogDirs).widening(),
}

// controllerTimeoutMillis bounds a request that waits for the controller and has no timeout of its own.
const controllerTimeoutMillis = 30_000

// within bounds an admin request by its timeout.
func (c *caller) within(timeoutMillis int32) (context.Context, context.CancelFunc) {
	return admission.Within(c.ctx, int64(timeoutMillis))
}
