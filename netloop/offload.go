package netloop

// offload is a connection's one piece of work off the loop.
type offload struct {
	work    func(unread []byte) // set from Offload until the goroutine starts
	done    func()
	running bool
}

// Offload runs work on another goroutine and then, if the connection is still
// open, done on the reactor. work may use the connection's unconsumed input,
// which stays in place: until it returns nothing is read and Receive is not
// called. Tasks and timers still run. Only one offload may be under way.
func (c *Conn) Offload(work func(unread []byte), done func()) {
	c.offload = offload{work: work, done: done, running: true}
	if !c.input.delivering {
		c.startOffload()
	}
}

// startOffload is called once the unread input has left the loop's scratch buffer.
func (c *Conn) startOffload() {
	work, unread := c.offload.work, c.input.unread
	c.offload.work = nil
	go func() {
		defer func() {
			var failure error
			if value := recover(); value != nil {
				failure = panicError(value)
			}
			c.loop.post(func() { c.finishOffload(failure) })
		}()
		work(unread)
	}()
}

func (c *Conn) finishOffload(failure error) {
	done := c.offload.done
	c.offload = offload{}
	if failure != nil {
		c.Close(failure)
	}
	c.touch()
	c.invoke(done)
}
