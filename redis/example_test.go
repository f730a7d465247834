package redis_test

import (
	"context"
	"log"
	"time"

	goredis "github.com/redis/go-redis/v9"

	"github.com/lock/lock/redis"
)

func ExampleNew() {
	client := goredis.NewClient(&goredis.Options{Addr: "localhost:6379"})
	defer client.Close()
	locker := redis.New(client)
	defer locker.Close()

	ran, err := locker.Mutex("send_report", 30*time.Second).TryDo(context.Background(), func(context.Context) error {
		return nil // only one server at a time gets here
	})
	log.Println(ran, err)
}
