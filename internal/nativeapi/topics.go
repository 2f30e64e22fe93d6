package nativeapi

import (
	"cmp"
	"slices"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/admission"
	"github.com/penstock-broker/penstock/internal/auth"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
)

func (s *Server) metadata(from *caller, request *native.MetadataQuery) (native.Message, error) {
	// Each name once, so that repeating one cannot multiply the answer.
	slices.Sort(request.Topics)
	var refs []cluster.TopicRef
	if !request.All {
		for _, name := range slices.Compact(request.Topics) {
			refs = append(refs, cluster.Named(name))
		}
	}
	image, found := from.FindTopics(from.ctx, refs, request.Create, from.mutations.Gauges)
	answer := &native.Metadata{ControllerID: image.LiveController(s.broker.Cluster.ControllerID())}
	for _, b := range image.Brokers {
		if !b.Fenced {
			answer.Brokers = append(answer.Brokers, from.describeBroker(&b))
		}
	}
	if request.All {
		for _, t := range from.VisibleTopics(image) {
			answer.Topics = append(answer.Topics, describeTopic(image, t))
		}
	}
	for _, r := range found {
		if r.Err != nil {
			answer.Topics = append(answer.Topics, native.Topic{Name: r.Ref.Name, Outcome: outcomeOf(r.Err)})
		} else {
			answer.Topics = append(answer.Topics, describeTopic(image, r.Topic))
		}
	}
	return answer, nil
}

func (c *caller) describeBroker(b *cluster.Broker) native.Broker {
	at, _ := b.NativeEndpoint(c.Entrance.Listener)
	return native.Broker{ID: b.ID, Host: at.Host, Port: uint16(at.Port), Rack: b.Rack}
}

func describeTopic(image *cluster.Image, t *cluster.Topic) native.Topic {
	described := native.Topic{Name: t.Name, ID: t.ID, Internal: cluster.IsInternal(t.Name), Partitions: make([]native.Partition, len(t.Partitions))}
	for i := range t.Partitions {
		p := &t.Partitions[i]
		described.Partitions[i] = native.Partition{Leader: image.LiveLeader(p), LeaderEpoch: p.LeaderEpoch, Replicas: p.Replicas, InSync: p.ISR}
	}
	return described
}

func (s *Server) createTopic(from *caller, request *native.CreateTopic) (native.Message, error) {
	wanted := cluster.NewTopic{Name: request.Name, Partitions: request.Partitions, ReplicationFactor: request.ReplicationFactor, Configs: map[string]*string{}}
	for _, setting := range request.Settings {
		wanted.Configs[setting.Name] = &setting.Value
	}
	ctx, cancel := admission.Within(from.ctx, int64(request.TimeoutMillis))
	defer cancel()
	result := from.CreateTopics(ctx, []cluster.NewTopic{wanted}, request.ValidateOnly, &from.mutations)[0]
	if result.Err != nil {
		return nil, result.Err
	}
	return new(describeTopic(s.broker.Cluster.Image(), result.Topic)), nil
}

func (s *Server) deleteTopic(from *caller, request *native.DeleteTopic) (native.Message, error) {
	ctx, cancel := admission.Within(from.ctx, int64(request.TimeoutMillis))
	defer cancel()
	return &native.Empty{}, from.DeleteTopics(ctx, []cluster.TopicRef{cluster.Named(request.Name)}, &from.mutations)[0].Err
}

func (s *Server) topicConfigs(from *caller, request *native.Name) (native.Message, error) {
	image := s.broker.Cluster.Image()
	if err := cmp.Or(from.Need(auth.DescribeConfigs, auth.Topic(request.Name)), cluster.CheckTopicName(request.Name)); err != nil {
		return nil, err
	}
	t, err := image.Find(cluster.Named(request.Name))
	if err != nil {
		return nil, err
	}
	answer := &native.Configs{}
	for _, entry := range image.Settings.DescribeTopic(t.Overrides, nil) {
		setting := native.Setting{Name: entry.Name, Value: orEmpty(entry.Value)}
		answer.Configs = append(answer.Configs, native.Config{Setting: setting, Overridden: entry.Source == config.SourceTopic})
	}
	return answer, nil
}

func (s *Server) initProducer(from *caller, _ *native.Empty) (native.Message, error) {
	id, err := from.NewProducerID(from.ctx)
	return &native.Producer{ID: id}, err
}
