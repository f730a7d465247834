package batch

import "github.com/lock/lock/driver"

// Kind says which method of [driver.Driver] an Op stands for.
type Kind uint8

// The kinds of Op.
const (
	Acquire Kind = iota
	Enqueue      // Driver.Queue
	Extend
	Release
	TTL
	Fence
	Inspect
	Evict
	Load
	Swap
)

// Op is one request. The flush function fills in its Result or its Err.
type Op struct {
	Kind Kind
	driver.Claim
	Prev, Next []byte // for Swap; the job is Claim.Name

	Result
	Err error
}

// Result is an answer. What N and Text mean is up to the driver.
type Result struct {
	OK   bool
	N    int64
	Text string
}
