package postgres

import (
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock/driver"
)

// NewDriver is for the suite's cases that call a driver itself.
func NewDriver(pool *pgxpool.Pool) driver.Driver { return newStore(pool) }

// RequeueEvery shortens a period that no test could wait out.
func RequeueEvery(period time.Duration) Option { return func(d *store) { d.requeueEvery = period } }
