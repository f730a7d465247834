package testserver

import (
	"context"
	"fmt"
	"net/url"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
)

var postgresProgram = program{
	name:        "postgres",
	packages:    "postgresql",
	official:    "postgres:17",
	refusesRoot: true,
	quit:        syscall.SIGQUIT, // frees its shared memory
}

// Postgres starts a PostgreSQL server with fsync on and max_connections=300. Its
// URL is for the superuser "postgres" and the database of that name. Without
// [Password], any role may log in without one.
func Postgres(t testing.TB, opts ...Option) *Server {
	t.Helper()
	s := newPostgres(t, opts)
	initdb := "initdb --pgdata=data --username=postgres --auth=trust --encoding=UTF8 --locale=C --no-sync"
	if s.opts.password != "" {
		s.writeFile(t, "password", s.opts.password)
		initdb += " --pwfile=password"
	}
	s.command.setup = "test -d data || " + initdb
	s.Start(t)
	return s
}

// PostgresStandby starts a hot standby that streams from pg, with its password
// and TLS setting. pg_promote() promotes it.
func PostgresStandby(t testing.TB, pg *Server, opts ...Option) *Server {
	t.Helper()
	s := newPostgres(t, append([]Option{inherit(pg)}, opts...))
	primary := pg.url("postgres", "postgres")
	s.writeFile(t, "primary", primary.String())
	s.command.setup = `test -d data || pg_basebackup --pgdata=data --dbname="$(cat primary)" --username=postgres` +
		` --write-recovery-conf --checkpoint=fast --no-sync`
	s.Start(t)
	return s
}

func newPostgres(t testing.TB, opts []Option) *Server {
	t.Helper()
	s := newServer(t, postgresProgram, opts)
	connection, method := "host", "trust"
	if s.opts.password != "" {
		method = "scram-sha-256"
	}
	settings := []string{"listen_addresses=" + loopback, "port=" + s.port, "unix_socket_directories=", "max_connections=300"}
	if s.opts.tls {
		connection = "hostssl"
		settings = append(settings, "ssl=on", "ssl_cert_file="+s.path(certFile), "ssl_key_file="+s.path(keyFile))
	}
	rules := fmt.Sprintf("%[1]s all all 127.0.0.0/8 %[2]s\n%[1]s replication all 127.0.0.0/8 %[2]s\n", connection, method)
	settings = append(settings, "hba_file="+s.writeFile(t, "hba.conf", rules))

	s.command.args = []string{"-D", s.path("data")}
	for _, setting := range settings {
		s.command.args = append(s.command.args, "-c", setting)
	}
	s.command.args = append(s.command.args, s.opts.args...)
	s.URL = s.postgresURL()
	s.ready = s.pingPostgres
	return s
}

func (s *Server) postgresURL() string {
	u := s.url("postgres", "postgres")
	if u.User == nil {
		u.User = url.User("postgres")
	}
	u.Path = "/postgres"
	u.RawQuery = "sslmode=disable"
	if s.opts.tls {
		u.RawQuery = url.Values{"sslmode": {"verify-full"}, "sslrootcert": {s.CAFile}}.Encode()
	}
	return u.String()
}

func (s *Server) pingPostgres(ctx context.Context) error {
	conn, err := pgconn.Connect(ctx, s.URL)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Ping(ctx)
}
