package group

import (
	"cmp"
	"strconv"
	"strings"
	"time"
)

// command is a parsed line: a verb, a subject, key=value options, and plain words.
type command struct {
	t             failer
	verb, subject string
	options       map[string]string
	words         []string
}

func parseCommand(t failer, line string) *command {
	fields := append(strings.Fields(line), "")
	c := &command{t: t, verb: fields[0], subject: fields[1], options: map[string]string{}}
	for _, field := range fields[min(2, len(fields)-1) : len(fields)-1] {
		if key, value, ok := strings.Cut(field, "="); ok && !strings.Contains(key, "/") {
			c.options[key] = value
		} else {
			c.words = append(c.words, field)
		}
	}
	return c
}

func (c *command) number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		c.t.Fatalf("%s: %v", c.verb, err)
	}
	return n
}

func (c *command) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		c.t.Fatalf("%s: %v", c.verb, err)
	}
	return d
}

func (c *command) group() string { return cmp.Or(c.options["group"], "g") }

func (c *command) optional(key string) *string {
	if value, given := c.options[key]; given {
		return &value
	}
	return nil
}

// offsets parses words such as t/0 and t/0=5.
func (c *command) offsets() []Offset {
	var offsets []Offset
	for _, word := range c.words {
		topic, rest, _ := strings.Cut(word, "/")
		partition, offset, _ := strings.Cut(rest, "=")
		offsets = append(offsets, Offset{
			TopicPartition: TopicPartition{topic, int32(c.number(partition))},
			Offset:         int64(c.number(cmp.Or(offset, "0"))),
			Metadata:       strings.Repeat("m", c.number(cmp.Or(c.options["metadata"], "0"))),
		})
	}
	return offsets
}

func (c *command) partitions() (partitions []TopicPartition) {
	for _, offset := range c.offsets() {
		partitions = append(partitions, offset.TopicPartition)
	}
	return partitions
}

// do carries out one command and returns all that came of it.
func (r *rig) do(line string) []string {
	r.output = nil
	c := parseCommand(r.t, line)
	switch c.verb {
	case "set":
		r.set(c)
	case "wait":
		r.wait(c.duration(c.subject))
	case "restart":
		r.restart()
	case "disk":
		r.diskFull = c.subject == "full"
	case "create":
		r.createTopic(c.subject)
	case "delete":
		delete(r.topicIDs, c.subject)
		if len(c.words) == 0 {
			r.m.sweepOffsets(func(topic string) bool { return topic == c.subject })
		}
		r.m.topicsChanged([]string{c.subject})
	case "grow":
		r.grown[c.subject]++
		r.m.topicsChanged([]string{c.subject})
	case "compact":
		r.log = compacted(r.log, len(r.log), true)
	case "delete-group":
		r.m.deleteGroup(r.ticketFor(&client{name: c.subject}), c.subject)
	case "delete-offsets":
		r.m.deleteOffsets(r.ticketFor(&client{name: c.subject}), c.subject, c.partitions())
	case "end":
		marker := logEntry{producerID: int64(c.number(c.subject)), commit: c.words[0] == "commit"}
		r.log = append(r.log, marker)
		r.m.endTransaction(marker.producerID, marker.commit)
	case "describe":
		r.describe(c.subject)
	case "fetch":
		r.fetch(c)
	default:
		r.request(c)
	}
	r.drain()
	return r.output
}

func (r *rig) set(c *command) {
	switch value := c.words[0]; c.subject {
	case "max-size":
		r.m.settings.MaxSize, r.m.settings.Consumer.MaxSize = c.number(value), c.number(value)
	case "initial-delay":
		r.m.settings.InitialRebalanceDelay = c.duration(value)
	case "assignment-interval":
		r.m.settings.Consumer.Defaults.AssignmentInterval = c.duration(value)
	case "migration":
		r.m.settings.Consumer.Upgrade = value == "upgrade" || value == "bidirectional"
		r.m.settings.Consumer.Downgrade = value == "downgrade" || value == "bidirectional"
	case "spare-bytes":
		r.m.memory.limitBytes = r.m.usedBytes + int64(c.number(value))
	default:
		r.t.Fatalf("unknown setting %q", c.subject)
	}
}

func (r *rig) describe(groupID string) {
	if consumers, err := r.m.describeConsumers(groupID); err == nil {
		r.say("%s in epoch %d %s", consumers.State, consumers.Epoch, showEach(consumers.Members, r.showConsumer))
	} else if description, err := r.m.describe(groupID); err != nil {
		r.say("%s", showError(err))
	} else {
		r.say("%s %s", description.State, showEach(description.Members, showMember))
	}
}

func (r *rig) fetch(c *command) {
	request := &FetchRequest{Group: c.subject, All: len(c.words) == 0, RequireStable: c.options["stable"] == "yes"}
	request.Partitions = c.partitions()
	if id := c.optional("id"); id != nil {
		request.Member = &MemberAtEpoch{*id, int32(c.number(c.options["generation"]))}
	}
	offsets, err := r.m.fetchOffsets(request)
	if err != nil {
		r.say("%s", showError(err))
		return
	}
	r.say("%s", cmp.Or(showEach(offsets, showOffset), "nothing"))
}

func (r *rig) request(c *command) {
	from := r.clients[c.subject]
	if from == nil {
		from = &client{name: c.subject, generation: NoGeneration}
		r.clients[c.subject] = from
	}
	from.identity.InstanceID = cmp.Or(c.optional("instance"), from.identity.InstanceID)
	who, generation := from.identity, from.generation
	if id := c.optional("id"); id != nil {
		who.MemberID = *id
	}
	if text := c.optional("generation"); text != nil {
		generation = int32(c.number(*text))
	}
	switch to := r.ticketFor(from); c.verb {
	case "join":
		r.m.join(to, joinRequest(c, who))
	case "sync":
		r.m.sync(to, r.syncRequest(c, who, generation))
	case "heartbeat":
		r.m.answer(to, nil, r.m.heartbeat(&HeartbeatRequest{c.group(), who, generation}))
	case "leave":
		r.m.leave(to, c.group(), []Identity{who})
	case "beat":
		r.beat(to, c, from, who, generation)
	case "commit":
		request := &CommitRequest{Group: c.group(), Identity: who, Generation: generation, Offsets: c.offsets()}
		if text := c.optional("retention"); text != nil {
			request.RetentionMillis = new(c.duration(*text).Milliseconds())
		}
		if text := c.optional("producer"); text != nil {
			request.Transaction = &Transaction{ProducerID: int64(c.number(*text))}
		}
		r.m.commit(to, request)
	default:
		r.t.Fatalf("unknown command %q", c.verb)
	}
}

func joinRequest(c *command, who Identity) *JoinRequest {
	version := c.number(cmp.Or(c.options["version"], "3"))
	request := &JoinRequest{
		Group: c.group(), Identity: who, ClientID: c.subject, ClientHost: "/127.0.0.1",
		SessionTimeout:   c.duration(cmp.Or(c.options["session"], "10s")),
		RebalanceTimeout: c.duration(cmp.Or(c.options["rebalance"], "30s")),
		ProtocolType:     cmp.Or(c.options["type"], "consumer"),
		RequireMemberID:  version >= 4, CanSkipAssignment: version >= 9,
	}
	for protocol := range strings.SplitSeq(cmp.Or(c.options["protocols"], "range"), ",") {
		name, metadata, _ := strings.Cut(protocol, ":")
		if topics := c.optional("topics"); topics != nil {
			metadata = string(encodeSubscription(commaList(*topics), c.partitionList(c.options["owned"])))
		}
		request.Protocols = append(request.Protocols, Protocol{name, []byte(metadata)})
	}
	return request
}

func (r *rig) syncRequest(c *command, who Identity, generation int32) *SyncRequest {
	request := &SyncRequest{
		Group: c.group(), Identity: who, Generation: generation,
		ProtocolType: c.optional("type"), Protocol: c.optional("protocol"), Assignments: map[string][]byte{},
	}
	for name, assignment := range c.options {
		if assignee := r.clients[name]; assignee != nil {
			if strings.Contains(assignment, "/") {
				assignment = string(encodeClassicAssignment(c.partitionList(assignment)))
			}
			request.Assignments[assignee.identity.MemberID] = []byte(assignment)
		}
	}
	return request
}
