package storeurl

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/lock/lock"
	"github.com/lock/lock/postgres"
)

// Postgres is a PostgreSQL database.
type Postgres struct {
	Config *pgxpool.Config
	opts   []postgres.Option
}

// Open implements [Store].
func (pg *Postgres) Open(ctx context.Context) (*lock.Locker, error) {
	pool, err := pgxpool.NewWithConfig(context.WithoutCancel(ctx), pg.Config.Copy())
	if err != nil {
		return nil, fmt.Errorf("lock: open Postgres: %w", err)
	}
	return postgres.New(pool, pg.opts...), nil
}

func parsePostgres(p *parts) (Store, error) {
	pg := &Postgres{opts: []postgres.Option{postgres.OwnPool()}}
	if prefix, ok := p.take("prefix"); ok {
		pg.opts = append(pg.opts, postgres.WithPrefix(prefix))
	}
	if p.query.Get("host")+p.query.Get("service")+os.Getenv("PGHOST")+os.Getenv("PGSERVICE") == "" {
		if _, err := p.addrs(""); err != nil {
			return nil, err
		}
	}

	url := "postgres://"
	if p.user != nil {
		url += p.user.String() + "@"
	}
	url += p.hosts + "/" + strings.ReplaceAll(p.path, " ", "%20") + "?" + strings.ReplaceAll(p.query.Encode(), "+", "%20")
	var err error
	if pg.Config, err = pgxpool.ParseConfig(url); err != nil {
		// pgx begins by quoting the URL, which it doesn't promise to mask.
		text := err.Error()
		if end := strings.LastIndex(text, "`: "); end >= 0 {
			text = text[end+len("`: "):]
		}
		return nil, errors.New(text)
	}
	// pgx sends parameters that it doesn't know to the server, whose errors quote them.
	for _, key := range p.afterPassword {
		_, sent := pg.Config.ConnConfig.RuntimeParams[key]
		if sent && !slices.Contains([]string{"application_name", "options", "search_path"}, key) {
			return nil, errAfterPassword
		}
	}
	return pg, nil
}
