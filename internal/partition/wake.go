package partition

// WakeReaders makes everything that waits for p look again, as when its rights may have changed.
func (p *Partition) WakeReaders() { p.watchers.wake() }
