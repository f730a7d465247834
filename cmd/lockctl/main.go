// Lockctl runs a command under a distributed lock, or on one server for each tick
// of a crontab. See "lockctl --help", and docs/lockctl.md.
package main

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"runtime/debug"
	"strings"
	_ "time/tzdata" // --tz works on a host without a zone database

	"github.com/redis/go-redis/v9/logging"
	"github.com/spf13/cobra"
	"google.golang.org/grpc/grpclog"

	"github.com/lock/lock"
	"github.com/lock/lock/cmd/lockctl/internal/child"
	"github.com/lock/lock/internal/storeurl"
)

// version is set with -ldflags "-X main.version=...".
var version string

func main() {
	child.Guard()
	logging.Disable()
	grpclog.SetLoggerV2(grpclog.NewLoggerV2(io.Discard, io.Discard, io.Discard))
	os.Exit(exitCode(new(app).command().Execute()))
}

// app holds the flags that all commands share.
type app struct {
	url     string
	verbose bool
}

func (a *app) command() *cobra.Command {
	root := &cobra.Command{
		Use:   "lockctl",
		Short: "Run a command on one server at a time, or just once",
		Long: `Run a command on one server at a time, or just once.

The store comes from --url or LOCK_URL:

  redis://[user:password@]host[:port][/db]       rediss:// for TLS
  redis+sentinel://host,host,host/master[/db]
  redis+cluster://host,host,host
  etcd://[user:password@]host,host,host          etcds:// for TLS
  postgres://[user:password@]host/database

Exit codes: the command's own (128 + signal if killed, 126 if it can't run, 127 if
not found), 64 usage, 69 store unreachable or unsafe, 75 busy, 76 lock lost.`,
		Example: `  export LOCK_URL=redis://redis.internal
  lockctl doctor
  lockctl run deploy --wait=5m -- ./deploy.sh
  lockctl once report --cron '0 3 * * *' -- ./report.sh`,
		Version:       buildVersion(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVar(&a.url, "url", "", "the store's `URL` (default $LOCK_URL, which ps doesn't show)")
	root.PersistentFlags().BoolVarP(&a.verbose, "verbose", "v", false, "say who has the lock or the tick")
	root.AddCommand(a.runCommand(), a.onceCommand(), a.statusCommand(), a.runsCommand(), a.unlockCommand(), a.forgetCommand(), a.doctorCommand())

	cobra.EnableCaseInsensitive = true
	root.InitDefaultCompletionCmd()
	if completion, _, err := root.Find([]string{"completion"}); err == nil { // else an unknown shell gets help, and exit code 0
		completion.RunE = func(cmd *cobra.Command, _ []string) error { return usage(cmd, "name bash, zsh, fish or powershell") }
	}
	return root
}

func buildVersion() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return cmp.Or(version, info.Main.Version, "(devel)")
}

// store refuses to guess, since a store that servers don't share would let every
// one of them run the job.
func (a *app) store() (storeurl.Store, error) {
	url := strings.TrimSpace(cmp.Or(a.url, os.Getenv("LOCK_URL")))
	if url == "" {
		return nil, errors.New("no store: set LOCK_URL or --url to a redis://, etcd:// or postgres:// URL")
	}
	store, err := storeurl.Parse(url)
	if _, ok := store.(storeurl.Memory); ok {
		return nil, errors.New("memory:// is private to one process, so every server would get the lock: use redis://, etcd:// or postgres://")
	}
	return store, err
}

// withLocker calls use with a Locker on the store.
func (a *app) withLocker(ctx context.Context, use func(*lock.Locker) error) error {
	store, err := a.store()
	if err != nil {
		return err
	}
	return withLocker(ctx, store, use)
}

func withLocker(ctx context.Context, store storeurl.Store, use func(*lock.Locker) error) error {
	locker, err := store.Open(ctx)
	if err != nil {
		return storeError(err)
	}
	defer locker.Close()
	return storeError(use(locker))
}
