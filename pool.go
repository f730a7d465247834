package lock

import (
	"sync"
	"sync/atomic"
	"time"
)

// A pool runs background tasks in order, on a bounded number of goroutines that
// exist only while there is work.
type pool struct {
	size int

	mu      sync.Mutex
	tasks   []func()
	workers int
	idle    chan struct{} // made by wait, closed by the last worker to leave
}

// run reports whether the task has started, rather than joined the backlog.
func (p *pool) run(task func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.workers == p.size {
		p.tasks = append(p.tasks, task)
		return false
	}
	p.workers++
	go func() {
		for next := task; next != nil; next = p.next() {
			next()
		}
	}()
	return true
}

// runWithin is run, except that a task that has waited d for a worker gets a
// goroutine of its own: slow tasks can't make an urgent one late.
func (p *pool) runWithin(d time.Duration, task func()) {
	var started atomic.Bool
	once := func() {
		if !started.Swap(true) {
			task()
		}
	}
	if !p.run(once) {
		time.AfterFunc(d, once)
	}
}

func (p *pool) next() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.tasks) > 0 {
		task := p.tasks[0]
		p.tasks[0], p.tasks = nil, p.tasks[1:]
		return task
	}
	p.tasks = nil
	if p.workers--; p.workers == 0 && p.idle != nil {
		close(p.idle)
		p.idle = nil
	}
	return nil
}

func (p *pool) backlog() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.tasks)
}

// wait returns when the pool is idle, or after grace.
func (p *pool) wait() {
	p.mu.Lock()
	if p.workers == 0 {
		p.mu.Unlock()
		return
	}
	idle := make(chan struct{})
	p.idle = idle
	p.mu.Unlock()
	select {
	case <-idle:
	case <-time.After(grace):
	}
}
