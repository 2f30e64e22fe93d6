package partition

import "sync"

// workQueue runs blocking jobs in order on a few goroutines, which exist only
// while there is work. Each partition queues one job at a time, which bounds it.
type workQueue struct {
	maxWorkers int
	worker     func() // q.work, bound once so that submit allocates nothing

	mu      sync.Mutex
	idle    sync.Cond
	workers int
	jobs    []func() // jobs[next:] are waiting
	next    int
}

func newWorkQueue(maxWorkers int) *workQueue {
	q := &workQueue{maxWorkers: maxWorkers}
	q.worker, q.idle.L = q.work, &q.mu
	return q
}

func (q *workQueue) submit(job func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next > len(q.jobs)/2 {
		n := copy(q.jobs, q.jobs[q.next:])
		clear(q.jobs[n:])
		q.jobs, q.next = q.jobs[:n], 0
	}
	q.jobs = append(q.jobs, job)
	if q.workers < q.maxWorkers {
		q.workers++
		go q.worker()
	}
}

func (q *workQueue) work() {
	for job := q.take(); job != nil; job = q.take() {
		job()
	}
}

// take returns the next job, or nil after counting the calling worker out.
func (q *workQueue) take() func() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.next == len(q.jobs) {
		q.workers--
		q.idle.Broadcast()
		return nil
	}
	job := q.jobs[q.next]
	q.jobs[q.next] = nil
	q.next++
	return job
}

// wait blocks until no job is queued or running.
func (q *workQueue) wait() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for q.workers > 0 {
		q.idle.Wait()
	}
}
