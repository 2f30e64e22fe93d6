package kafkaapi

import (
	"slices"

	"github.com/penstock-broker/penstock/codec/kafka"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/errcode"
)

// leaderHint names a partition's leader, if it has one, and adds its address to endpoints (KIP-951).
func (c *connection) leaderHint(topicID cluster.TopicID, index int32, endpoints *[]kafka.Endpoint) (hint kafka.Leader, known bool) {
	leader, epoch := c.server.broker.LeaderOf(topicID, index)
	if leader == nil {
		return hint, false
	}
	at, listens := leader.KafkaEndpoint(c.caller.Entrance.Listener)
	if !listens {
		return hint, false
	}
	if !slices.ContainsFunc(*endpoints, func(e kafka.Endpoint) bool { return e.ID == leader.ID }) {
		*endpoints = append(*endpoints, kafka.Endpoint{ID: leader.ID, Host: at.Host, Port: at.Port, Rack: leader.Rack})
	}
	return kafka.Leader{ID: leader.ID, Epoch: epoch}, true
}

func (c *connection) redirectProduce(answer *produceAnswer, result *kafka.ProduceResult, topicID cluster.TopicID) {
	if errcode.Code(result.ErrorCode) == errcode.NotLeaderOrFollower {
		result.CurrentLeader, result.Redirected = c.leaderHint(topicID, result.Index, &answer.response.Endpoints)
	}
}
