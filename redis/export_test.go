package redis

import (
	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/driver"
)

// NewDriver is for the suite's cases that call a driver itself.
func NewDriver(client goredis.UniversalClient) driver.Driver {
	return newStore(client, config{prefix: "lock:"})
}
