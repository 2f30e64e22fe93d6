package history

// Consumer describes a client that reads the topic from its start.
type Consumer struct {
	Name string
	// Group is empty for a consumer that reads every partition itself.
	Group         string
	ReadCommitted bool
}

// audience is who must see every record between them.
func (c Consumer) audience() string {
	if c.Group != "" {
		return "group " + c.Group
	}
	return c.Name
}

// Reader is one consumer's part of a history.
type Reader struct {
	Consumer
	history *History

	sightings []sighting
	previous  map[int32]int64 // the last offset seen since each partition was assigned
	committed map[int32]int64
	reached   map[int32]int64 // the offset after the highest seen
}

type sighting struct {
	Entry
	previous  int64 // UnknownOffset for the first after an assignment
	committed int64 // by this reader, by then
}

// NewReader adds a consumer.
func (h *History) NewReader(c Consumer) *Reader {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := &Reader{Consumer: c, history: h, previous: map[int32]int64{}, committed: map[int32]int64{}, reached: map[int32]int64{}}
	h.readers = append(h.readers, r)
	return r
}

// Assign notes that the reader was given a partition, and resumes at its group's offset.
func (r *Reader) Assign(partition int32) {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	delete(r.previous, partition)
}

// See notes that the reader was handed a record.
func (r *Reader) See(e Entry) {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	previous, ok := r.previous[e.Partition]
	if !ok {
		previous = UnknownOffset
	}
	r.sightings = append(r.sightings, sighting{e, previous, r.committed[e.Partition]})
	r.previous[e.Partition] = e.Offset
	r.reached[e.Partition] = max(r.reached[e.Partition], e.Offset+1)
}

// Commit notes that the reader's commit was acknowledged.
func (r *Reader) Commit(partition int32, offset int64) {
	r.history.Commit(Cursor{r.Group, partition}, offset)
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	r.committed[partition] = offset
}

// Behind names a consumer or group that has yet to reach the end of log, or returns "".
func (h *History) Behind(log Log) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	reached := Offsets{}
	for _, r := range h.readers {
		for partition, offset := range r.reached {
			c := Cursor{r.audience(), partition}
			reached[c] = max(reached[c], offset)
		}
	}
	for _, r := range h.readers {
		for _, e := range log.visibleTo(r.Consumer) {
			if reached[Cursor{r.audience(), e.Partition}] <= e.Offset {
				return r.audience()
			}
		}
	}
	return ""
}
