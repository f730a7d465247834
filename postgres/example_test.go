package postgres_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
	"github.com/lock/lock/postgres"
)

func Example() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	locker := postgres.New(pool)
	defer locker.Close()

	ran, err := locker.Mutex("send_report", 30*time.Second).TryDo(ctx, func(context.Context) error {
		fmt.Println("sending the report")
		return nil
	})
	fmt.Println(ran, err)
}

func ExampleKey() {
	fmt.Printf("SELECT pg_try_advisory_lock(%d)\n", postgres.Key(postgres.DefaultPrefix, "report"))
	// Output: SELECT pg_try_advisory_lock(-3053641341172580626)
}

// A holder that is paused past its lease doesn't know it. The fence lets the
// database refuse its write.
func Example_fencing() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	locker := postgres.New(pool)
	defer locker.Close()

	err = locker.Mutex("report", 30*time.Second).Do(ctx, func(ctx context.Context) error {
		fence, err := lock.Fence(ctx)
		if err != nil {
			return err
		}
		return saveReport(ctx, pool, fence, "all is well")
	})
	fmt.Println(err)
}

var errStale = errors.New("a later holder has written the report")

// saveReport writes once for each fence. Compare with <= to write many times.
func saveReport(ctx context.Context, pool *pgxpool.Pool, fence uint64, body string) error {
	tag, err := pool.Exec(ctx, "UPDATE report SET body = $2, fence = $1 WHERE fence < $1", fence, body)
	if err == nil && tag.RowsAffected() == 0 {
		return errStale
	}
	return err
}
