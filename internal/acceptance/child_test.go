//go:build unix

package acceptance

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"

	"github.com/lock/lock"
	"github.com/lock/lock/lockurl"
)

// What the test binary does when it is started as a child: it plays a role, and
// reports on its standard output.

type child struct {
	ctx    context.Context
	locker *lock.Locker
	name   string
	arg    string
}

var roles = map[string]func(child) error{
	"count": child.count, "hold": child.hold, "wait": child.wait, "crowd": child.crowd,
	"resume": child.resume, "fire": child.fire, "stall": child.stall, "fence": child.fence,
}

func playRole(role, url, name, arg string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	defer cancel()
	locker, err := lockurl.Open(ctx, url)
	if err != nil {
		return err
	}
	return errors.Join(roles[role](child{ctx, locker, name, arg}), locker.Close())
}

// count adds 500 to the number in a file, with nothing but the lock to protect it.
func (c child) count() error {
	file, err := os.OpenFile(c.arg, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	h := c.locker.Mutex(c.name, 30*time.Second)
	for range 500 {
		err := h.Do(c.ctx, func(context.Context) error {
			text, err := os.ReadFile(c.arg)
			n, parseErr := strconv.Atoi(string(text))
			_, writeErr := file.WriteAt([]byte(strconv.Itoa(n+1)), 0)
			return errors.Join(err, parseErr, writeErr)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// hold keeps the lock until it is lost.
func (c child) hold() error {
	err := c.locker.Mutex(c.name, holdTTL).Do(c.ctx, func(ctx context.Context) error {
		fmt.Println("held")
		<-ctx.Done()
		return nil
	})
	fmt.Println("lost:", errors.Is(err, lock.ErrNotHeld))
	return nil
}

func (c child) wait() error {
	if _, err := c.locker.Mutex(c.name, time.Hour).TryLock(c.ctx); err != nil { // connects
		return err
	}
	fmt.Println("waiting")
	return c.locker.Mutex(c.name, time.Hour).Lock(c.ctx)
}

// crowd has 1,000 goroutines wait, and reports the CPU time that 3 seconds of it take.
func (c child) crowd() error {
	errs := make(chan error)
	for range 1000 {
		go func() { errs <- c.locker.Mutex(c.name, time.Minute).Do(c.ctx, nothing) }()
	}
	time.Sleep(2 * time.Second)
	fmt.Println("waiting")
	before := cpuTime()
	time.Sleep(3 * time.Second)
	fmt.Println(cpuTime() - before)
	for range 1000 {
		if err := <-errs; err != nil {
			return err
		}
	}
	return nil
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (c child) resume() error {
	h, err := c.locker.Resume(c.ctx, c.name, c.arg, time.Minute)
	if errors.Is(err, errors.ErrUnsupported) {
		fmt.Println("unsupported")
		return nil
	}
	if err == nil {
		err = errors.Join(h.Extend(c.ctx), h.Unlock(c.ctx))
		fmt.Println("released")
	}
	return err
}

// fire offers 20 ticks, 150 ms apart, and prints those that it ran.
func (c child) fire() error {
	for n := range int64(20) {
		_, err := c.locker.Once(c.ctx, c.name, time.Unix(n, 0), func(context.Context) error {
			fmt.Println(n)
			time.Sleep(10 * time.Millisecond)
			return nil
		}, lock.AllowOverlap()) // so that a stalled machine skips nothing
		if err != nil {
			return err
		}
		time.Sleep(150 * time.Millisecond)
	}
	return nil
}

// stall wins the first tick and never finishes it.
func (c child) stall() error {
	_, err := c.locker.Once(c.ctx, c.name, time.Unix(0, 0), func(ctx context.Context) error {
		fmt.Println("running")
		<-ctx.Done()
		return nil
	}, lock.RunTTL(holdTTL))
	return err
}

// fence draws one at the instant that it is given, on a name of its own.
func (c child) fence() error {
	at, err := time.Parse(time.RFC3339Nano, c.arg)
	if err != nil {
		return err
	}
	return c.locker.Mutex(fmt.Sprint(c.name, os.Getpid()), time.Minute).Do(c.ctx, func(ctx context.Context) error {
		time.Sleep(time.Until(at))
		fence, err := lock.Fence(ctx)
		fmt.Println(fence)
		return err
	})
}

func nothing(context.Context) error { return nil }
