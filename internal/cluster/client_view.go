package cluster

// What clients are told of brokers, on either protocol.

// Live reports whether clients are told of a broker. One that is stopping still serves them.
func (im *Image) Live(id int32) bool {
	b := im.Broker(id)
	return b != nil && !b.Fenced
}

// LiveLeader returns the leader of p, or NoLeader if clients cannot reach it.
func (im *Image) LiveLeader(p *Partition) int32 {
	if im.Live(p.Leader) {
		return p.Leader
	}
	return NoLeader
}

// LiveOnly returns those of the brokers that are live. The result must not be modified.
func (im *Image) LiveOnly(ids []int32) []int32 { return keep(ids, im.Live) }

// Offline returns those of the brokers that are not live. The result must not be modified.
func (im *Image) Offline(ids []int32) []int32 {
	return keep(ids, func(id int32) bool { return !im.Live(id) })
}

// LiveController returns a live broker to send admin requests to: the controller
// if it is one, since any broker passes them on, and -1 if there is none.
func (im *Image) LiveController(controllerID int32) int32 {
	if im.Live(controllerID) {
		return controllerID
	}
	for _, b := range im.Brokers {
		if !b.Fenced {
			return b.ID
		}
	}
	return -1
}
