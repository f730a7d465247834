//go:build unix

package main

import (
	"regexp"
	"strings"
	"testing"

	"github.com/lock/lock/internal/testserver"
)

const password = "hunter2"

func TestUsageErrorsNameTheirCauseAndHideThePassword(t *testing.T) {
	t.Parallel()
	s := newShell(t, nil)
	s.start("run", "x", "--", "true").exits(64, "LOCK_URL")
	s.url = "redis://:" + password + "@" + testserver.SharedRedis(t).Addr
	for line, cause := range map[string]string{
		"run x --url memory:// -- true":              "memory://",
		"run x --url mysql://u:hunter2@h -- true":    "must start with",
		"run x --url redis://:hun/hunter2@h -- true": "%2F",
		"run x true":                                      "put -- before",
		"run x --":                                        "command is missing",
		"run x --wait 5 -- true":                          "--wait=30",
		"run x --ttl soon -- true":                        "want seconds",
		"run x --ttl 8d -- true":                          "7 days",
		"run x --conflict-exit-code 256 -- true":          "out of range",
		"once x --cron @daily --every 1h -- true":         "not both",
		"once x --cron @sometimes -- true":                "@sometimes",
		"once x --cron @hourly --tz Mars/Olympus -- true": "Mars/Olympus",
		"once x --tz UTC -- true":                         "goes with --cron",
		"run -w 5 -- true":                                "--wait=30",
		"run -- true":                                     "name is missing",
		"once x --every 2 days -- true":                   `"days" is one argument too many`,
		"completion tcsh":                                 "tcsh",
		"status":                                          "usage: lockctl status",
		"redis://:hunter2@h status x":                     "unknown command",
		"-url=postgres://h?password=hunter2 doctor":       "unknown",
	} {
		p := s.start(strings.Fields(line)...)
		if p.exits(64, cause); strings.Contains(p.stderr.String(), password) {
			t.Errorf("%s: %s", line, &p.stderr)
		}
	}
	if help := s.ok("run", "--help"); strings.Contains(help, password) || !strings.Contains(help, "Examples:") {
		t.Error(help)
	}
	s.contains(s.ok("--version"), "lockctl version")
	s.contains(s.ok("completion", "Bash"), "__start_lockctl")
}

func TestTLSAndPasswordsWorkAndAWrongOrDeadStoreRunsNothing(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(testing.TB, ...testserver.Option) *testserver.Server{
		"Redis": testserver.Redis, "etcd": testserver.Etcd, "PostgreSQL": testserver.Postgres,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := start(t, testserver.TLS(), testserver.Password(password))
			s := newShell(t, server)
			if name != "PostgreSQL" {
				s.url += "?cacert=" + server.CAFile
			}
			s.ok("run", "x", "--", "true")
			if report := s.ok("doctor"); !regexp.MustCompile(`(?s)store: +\w+ \d.*\nround trip: \d.*lock: +taken and released`).MatchString(report) {
				t.Error(report)
			}

			wrong := s
			wrong.url = strings.Replace(s.url, password, password+"x", 1)
			failed := []*process{wrong.start("run", "x", "--", "echo", "ran")}
			failed[0].code()
			server.Kill(t)
			failed = append(failed, s.start("once", "x", "--", "echo", "ran"), s.start("doctor"))
			for _, p := range failed {
				if out := p.exits(69, "lockctl: "); out != "" || strings.Contains(p.stderr.String(), password) || strings.Count(p.stderr.String(), "\n") != 1 {
					t.Errorf("got %q and %q", out, &p.stderr)
				}
			}
		})
	}
}

func TestSentinelClusterAndSeveralEndpoints(t *testing.T) {
	t.Parallel()
	hosts := func(servers []*testserver.Server) string { return strings.Join(testserver.Addrs(servers), ",") }
	for name, url := range map[string]func(*testing.T) string{
		"sentinel": func(t *testing.T) string {
			group := testserver.RedisSentinel(t, 1, testserver.Password(password))
			return "redis+sentinel://:" + password + "@" + hosts(group.Sentinels) + "/" + group.MasterName
		},
		"cluster": func(t *testing.T) string { return "redis+cluster://" + hosts(testserver.RedisCluster(t)) },
		"etcd":    func(t *testing.T) string { return "etcd://" + hosts(testserver.EtcdCluster(t)) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, &testserver.Server{URL: url(t)})
			s.start("run", "x", "--", s.command().Path, "run", "x", "--", "true").exits(75, "is held")
			s.contains(s.ok("doctor"), "taken and released")
		})
	}
}

func TestDoctorNamesEachDangerWithItsFix(t *testing.T) {
	t.Parallel()
	evicting := testserver.Redis(t, testserver.Args("--maxmemory", "100mb", "--maxmemory-policy", "allkeys-lru"))
	s := newShell(t, evicting)
	s.contains(s.ok("doctor"), "allkeys-lru", "CONFIG SET maxmemory-policy noeviction", "appendonly is off")

	s = newShell(t, testserver.SharedEtcd(t))
	s.contains(s.ok("doctor"), "run 3 or 5 members")

	primary := testserver.Postgres(t, testserver.Args("-c", "fsync=off"))
	standby := newShell(t, testserver.PostgresStandby(t, primary))
	s = newShell(t, primary)
	s.contains(s.ok("doctor"), "fsync is off", "set synchronous_standby_names")
	s.contains(standby.start("doctor").exits(69, "unsafe"), "connect to the primary")
	standby.start("run", "x", "--", "true").exits(69, "standby")
}
