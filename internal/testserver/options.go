package testserver

// An Option changes how a server starts.
type Option func(*options)

type options struct {
	args     []string
	password string
	tls      bool
}

// Args appends flags to the server's command line, such as
// Args("--maxmemory", "10mb") or Args("-c", "synchronous_commit=off").
func Args(args ...string) Option {
	return func(o *options) { o.args = append(o.args, args...) }
}

// Password makes the server demand a password: of the default user on Redis,
// of "root" on etcd and of "postgres" on PostgreSQL. [Server.URL] includes it.
func Password(password string) Option {
	return func(o *options) { o.password = password }
}

// TLS makes the server accept only TLS, with a certificate from a generated
// authority: see [Server.CAFile] and [Server.TLSConfig].
func TLS() Option {
	return func(o *options) { o.tls = true }
}

// inherit gives a node the password and TLS setting of the one it follows.
func inherit(from *Server) Option {
	return func(o *options) { o.password, o.tls = from.opts.password, from.opts.tls }
}
