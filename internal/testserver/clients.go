package testserver

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

var (
	phpProgram     = program{name: "php", packages: "php-cli php-laravel-framework php-redis"}
	etcdctlProgram = program{name: "etcdctl", packages: "etcd-client"}
)

const laravelAutoloader = "/usr/share/php/Illuminate/autoload.php"

// PHP returns a command that runs a script with phpredis, and with Debian's
// Laravel at hand:
//
//	require 'Illuminate/autoload.php';
//
// It may run in a container, so the script can count on its arguments, its
// standard streams and reading its own directory, which is its working
// directory, but not on the command's Env. It is killed when the test ends.
func PHP(t testing.TB, script string, args ...string) *exec.Cmd {
	t.Helper()
	r := runnerFor(t, phpProgram)
	if _, local := r.(processes); local {
		if _, err := os.Stat(laravelAutoloader); err != nil {
			unavailable(t, notInstalled("Laravel", phpProgram.packages))
		}
	}
	script, err := filepath.Abs(script)
	must(t, err)
	return r.client(t, command{program: phpProgram, dir: filepath.Dir(script), args: append([]string{script}, args...)})
}

// Etcdctl returns a command that runs etcdctl against s, with its password and
// authority. It may run in a container, as [PHP] does; time it only with
// LOCK_TEST_SERVERS=local.
func Etcdctl(t testing.TB, s *Server, args ...string) *exec.Cmd {
	t.Helper()
	flags := []string{"--endpoints", s.etcdEndpoint()}
	if s.opts.tls {
		flags = append(flags, "--cacert", s.CAFile)
	}
	if s.opts.password != "" {
		flags = append(flags, "--user", "root", "--password", s.opts.password)
	}
	return runnerFor(t, etcdctlProgram).client(t, command{program: etcdctlProgram, dir: s.command.dir, args: append(flags, args...)})
}
