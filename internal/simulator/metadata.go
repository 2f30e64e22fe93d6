package simulator

import (
	"time"

	"github.com/penstock-broker/penstock/internal/cluster"
)

const (
	topicName    = "simulated"
	commitTime   = 30 * time.Millisecond
	electionTime = 2 * time.Second
)

var topicID = cluster.TopicID{1}

// metadataLog stands for raft. What it commits is never lost, and reaches each broker in order but at any later time.
// It asks for no majority, so the controller acts in every state that a real one could, and more.
type metadataLog struct {
	images []*cluster.Image // one for each committed entry
	term   *term            // nil during an election
}

// term is one controller's time in office. It decides one job at a time, as on raft.
type term struct {
	host       *process
	controller *cluster.Controller
	jobs       []job
	// uncommitted is what is left of the first job's records.
	uncommitted []cluster.Record
}

// job is a request to the controller. done, unless nil, runs once its records are all committed.
type job struct {
	decide func(*cluster.Controller, *cluster.Image) []cluster.Record
	done   func()
}

func (w *world) newest() *cluster.Image { return w.metadata.images[len(w.metadata.images)-1] }

// placement returns the newest state of a partition.
func (w *world) placement(partition int) *cluster.Partition {
	return &w.newest().TopicByID(topicID).Partitions[partition]
}

func (w *world) beginMetadata() {
	w.metadata.images = []*cluster.Image{cluster.NewImage(w.settings)}
	w.electController()
}

func (w *world) electController() {
	host := pick(w.rng, w.nodes...).process
	if host == nil || host.pausedUntil > w.now {
		w.after(tickInterval, w.electController)
		return
	}
	// Going on from a snapshot shows that it holds all that the rules need.
	restored, err := w.newest().Restored(w.settings)
	if err != nil {
		w.fail("the snapshot cannot be read: %v", err)
		return
	}
	w.metadata.images = append(w.metadata.images, restored)
	w.note("broker %d is the controller", host.id)
	t := &term{host: host, controller: cluster.NewController(host.self(), w.clock())}
	w.metadata.term = t
	w.tick(t)
}

// deposeController ends the term. Some of the entries that it has begun may still be committed.
func (w *world) deposeController() {
	t := w.metadata.term
	if t == nil {
		return
	}
	w.metadata.term = nil
	if count := w.rng.IntN(len(t.uncommitted) + 1); count > 0 {
		w.commit(t.uncommitted[:count])
	}
	if len(t.uncommitted) > 0 {
		w.tally["controller lost during a decision"]++
	}
	w.after(w.upTo(electionTime), w.electController)
}

// during runs something later in the controller's process, if its term lasts.
func (w *world) during(t *term, delay time.Duration, run func()) {
	w.schedule(t.host, delay, func() {
		if w.metadata.term == t {
			run()
		}
	})
}

func (w *world) tick(t *term) {
	w.submit(t, job{decide: func(c *cluster.Controller, im *cluster.Image) []cluster.Record { return c.Tick(im, w.clock()) }})
	w.announce(t)
	w.during(t, tickInterval, func() { w.tick(t) })
}

// call sends a broker's request to the controller of the moment.
func (w *world) call(from *process, j job) {
	if t := w.metadata.term; t != nil {
		w.send(from.id, t.host.id, func(*process) {
			if w.metadata.term == t {
				w.submit(t, j)
			}
		})
	}
}

// operate is call for an operator, whose request is lost if there is no controller.
func (w *world) operate(decide func(*cluster.Controller, *cluster.Image) []cluster.Record) {
	if t := w.metadata.term; t != nil {
		w.during(t, 0, func() { w.submit(t, job{decide: decide}) })
	}
}

func (w *world) submit(t *term, j job) {
	if t.jobs = append(t.jobs, j); len(t.jobs) == 1 {
		w.work(t)
	}
}

// work decides jobs until one has records to wait for.
func (w *world) work(t *term) {
	for len(t.jobs) > 0 {
		if t.uncommitted = t.jobs[0].decide(t.controller, w.newest()); len(t.uncommitted) > 0 {
			w.replicate(t)
			return
		}
		t.finishJob()
	}
}

func (t *term) finishJob() {
	if done := t.jobs[0].done; done != nil {
		done()
	}
	t.jobs = t.jobs[1:]
}

// replicate commits the records of a decision, split into entries at any point.
func (w *world) replicate(t *term) {
	w.during(t, w.upTo(commitTime), func() {
		count := 1 + w.rng.IntN(len(t.uncommitted))
		entry := t.uncommitted[:count]
		if w.chance(0.1) {
			w.commit(entry) // its fate was unknown, so it is sent again
		}
		w.commit(entry)
		w.announce(t)
		switch t.uncommitted = t.uncommitted[count:]; {
		case len(t.uncommitted) == 0:
			t.finishJob()
			w.work(t)
		case !w.calm && w.chance(0.05):
			w.deposeController()
		default:
			w.replicate(t)
		}
	})
}

func (w *world) commit(entry []cluster.Record) {
	older := w.newest()
	w.metadata.images = append(w.metadata.images, older.With(entry...))
	w.checkCommit(older, w.newest())
}

// announce tells the brokers that are behind how far the log is committed.
func (w *world) announce(t *term) {
	index := len(w.metadata.images) - 1
	for _, n := range w.nodes {
		if n.process != nil && n.process.applied < index {
			w.send(t.host.id, n.id, func(p *process) { p.catchUp(index) })
		}
	}
}

// createTopic waits for every broker, so that each partition starts with all its replicas in sync.
func (w *world) createTopic(then func()) {
	if w.newest().TopicByID(topicID) != nil {
		then()
		return
	}
	w.operate(func(_ *cluster.Controller, im *cluster.Image) []cluster.Record {
		for _, n := range w.nodes {
			if !im.Broker(n.id).Active() {
				return nil
			}
		}
		// An error means that an earlier try has worked, or else shows as a cluster that never heals.
		records, _ := im.Creation(cluster.NewTopic{Name: topicName, Partitions: int32(w.partitions), ReplicationFactor: int16(w.factor)}, topicID)
		return records
	})
	w.after(tickInterval, func() { w.createTopic(then) })
}
