package postgres

import "time"

// RequeueEvery shortens a period that no test could wait out.
func RequeueEvery(period time.Duration) Option { return func(d *store) { d.requeueEvery = period } }
