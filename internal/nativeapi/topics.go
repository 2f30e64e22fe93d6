package nativeapi

import (
	"slices"

	"github.com/penstock-broker/penstock/codec/native"
	"github.com/penstock-broker/penstock/internal/admission"
	"github.com/penstock-broker/penstock/internal/cluster"
	"github.com/penstock-broker/penstock/internal/config"
	"github.com/penstock-broker/penstock/internal/errcode"
)

func (s *Server) metadata(from *caller, request *native.MetadataQuery) (native.Message, error) {
	// Each name once, so that repeating one cannot multiply the answer.
	slices.Sort(request.Topics)
	names := slices.Compact(request.Topics)
	if request.Create && !request.All {
		s.broker.AutoCreate(from.ctx, names)
	}

	image := s.broker.Cluster.Image()
	answer := &native.Metadata{ControllerID: image.LiveController(s.broker.Cluster.ControllerID())}
	for _, b := range image.Brokers {
		if !b.Fenced {
			answer.Brokers = append(answer.Brokers, describeBroker(b))
		}
	}
	if request.All {
		for _, t := range image.SortedTopics() {
			answer.Topics = append(answer.Topics, describeTopic(image, t))
		}
		return answer, nil
	}
	for _, name := range names {
		if t, err := findTopic(image, name); err != nil {
			answer.Topics = append(answer.Topics, native.Topic{Name: name, Outcome: outcomeOf(err)})
		} else {
			answer.Topics = append(answer.Topics, describeTopic(image, t))
		}
	}
	return answer, nil
}

func findTopic(image *cluster.Image, name string) (*cluster.Topic, error) {
	if err := cluster.CheckTopicName(name); err != nil {
		return nil, err
	}
	return image.Find(cluster.Named(name))
}

func describeBroker(b cluster.Broker) native.Broker {
	return native.Broker{ID: b.ID, Host: b.NativeHost, Port: uint16(b.NativePort), Rack: b.Rack}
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
	result := s.broker.Cluster.CreateTopics(ctx, []cluster.NewTopic{wanted}, request.ValidateOnly)[0]
	if result.Err != nil {
		return nil, result.Err
	}
	return new(describeTopic(s.broker.Cluster.Image(), result.Topic)), nil
}

func (s *Server) deleteTopic(from *caller, request *native.DeleteTopic) (native.Message, error) {
	ctx, cancel := admission.Within(from.ctx, int64(request.TimeoutMillis))
	defer cancel()
	return &native.Empty{}, s.broker.Cluster.DeleteTopics(ctx, []cluster.TopicRef{cluster.Named(request.Name)})[0].Err
}

func (s *Server) topicConfigs(_ *caller, request *native.Name) (native.Message, error) {
	image := s.broker.Cluster.Image()
	t, err := findTopic(image, request.Name)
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
	id, err := s.broker.Cluster.NextProducerID(from.ctx)
	if err != nil {
		return nil, errcode.New(errcode.CoordinatorLoadInProgress, "no producer id can be given out for now: %v", err)
	}
	return &native.Producer{ID: id}, nil
}
