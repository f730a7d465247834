package testserver

import (
	"fmt"
	"strings"
	"testing"
)

var pgbouncerProgram = program{name: "pgbouncer", packages: "pgbouncer", refusesRoot: true}

// PgBouncer starts a pooler in front of pg, for the user "postgres" with pg's
// password. The mode is "session", "transaction" or "statement".
func PgBouncer(t testing.TB, pg *Server, mode string) *Server {
	t.Helper()
	s := newServer(t, pgbouncerProgram, []Option{Password(pg.opts.password)})
	method := "trust"
	if s.opts.password != "" {
		method = "scram-sha-256"
	}
	users := s.writeFile(t, "users", `"postgres" "`+strings.ReplaceAll(s.opts.password, `"`, `""`)+"\"\n")
	s.command.args = []string{s.writeFile(t, "pgbouncer.ini", fmt.Sprintf(`[databases]
* = host=%[1]s port=%[2]s

[pgbouncer]
listen_addr = %[1]s
listen_port = %[3]s
unix_socket_dir =
pool_mode = %[4]s
auth_type = %[5]s
auth_file = %[6]s
server_tls_sslmode = prefer
max_client_conn = 300
default_pool_size = 100
`, loopback, pg.port, s.port, mode, method, users))}
	s.URL = s.postgresURL()
	s.ready = s.pingPostgres
	s.Start(t)
	return s
}
