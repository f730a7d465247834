package testserver

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/client"
	"github.com/testcontainers/testcontainers-go"
	"github.com/testcontainers/testcontainers-go/log"
)

// dirLabel ties a container to the directory that sweep.sh is given.
const dirLabel = "lock.test.dir"

// sweep.sh does the job of testcontainers' reaper, which needs a registry and
// listens on every interface.
var configureTestcontainers = sync.OnceValue(func() error {
	log.SetDefault(log.NewNoopLogger())
	return os.Setenv("TESTCONTAINERS_RYUK_DISABLED", "true")
})

func haveImage(image string) bool {
	return exec.Command("docker", "image", "inspect", image).Run() == nil
}

// containers runs programs from one image.
type containers struct{ image string }

func (r containers) start(c command) (instance, error) {
	if err := configureTestcontainers(); err != nil {
		return nil, err
	}
	// initdb insists that its user has a name.
	uid, gid := c.program.user()
	passwd := filepath.Join(c.dir, "passwd")
	if err := os.WriteFile(passwd, fmt.Appendf(nil, "test:x:%d:%d::/:/bin/sh\n", uid, gid), 0o644); err != nil {
		return nil, err
	}
	argv := c.argv(c.program.name)
	ctr, err := testcontainers.GenericContainer(context.Background(), testcontainers.GenericContainerRequest{
		Started: true,
		ContainerRequest: testcontainers.ContainerRequest{
			Image:      r.image,
			Entrypoint: argv[:1],
			Cmd:        argv[1:],
			Labels:     map[string]string{dirLabel: c.dir},
			ConfigModifier: func(config *container.Config) {
				config.User = fmt.Sprintf("%d:%d", uid, gid)
				config.WorkingDir = c.dir
				config.StopSignal = "SIGKILL"
			},
			HostConfigModifier: func(host *container.HostConfig) {
				host.NetworkMode = "host"
				host.Binds = []string{c.dir + ":" + c.dir, passwd + ":/etc/passwd:ro"}
			},
		},
	})
	if err != nil {
		return nil, errors.Join(err, testcontainers.TerminateContainer(ctr))
	}
	return containerInstance{ctr}, nil
}

// client goes through the docker command, which gives the caller the program's
// own streams and exit code.
func (r containers) client(t testing.TB, c command) *exec.Cmd {
	t.Helper()
	root, err := rootDir()
	must(t, err)
	name := "lock-test-" + rand.Text()
	// Killing the docker command leaves its container running. The error is
	// ignored because the container has usually gone already.
	t.Cleanup(func() { _ = exec.Command("docker", "rm", "--force", name).Run() })
	args := []string{
		"run", "--rm", "--interactive", "--init", "--network=host",
		"--name", name, "--label", dirLabel + "=" + root,
		"--volume", c.dir + ":" + c.dir + ":ro", "--workdir", c.dir,
		r.image,
	}
	return exec.CommandContext(t.Context(), "docker", append(args, c.argv(c.program.name)...)...)
}

type containerInstance struct{ testcontainers.Container }

func (c containerInstance) kill() error { return c.Terminate(context.Background()) }

// Whatever a killed server leaves behind goes with its container.
func (c containerInstance) stop() error { return c.kill() }

func (c containerInstance) pause() error {
	return withDocker(func(ctx context.Context, docker *testcontainers.DockerClient) error {
		_, err := docker.ContainerPause(ctx, c.GetContainerID(), client.ContainerPauseOptions{})
		return err
	})
}

func (c containerInstance) resume() error {
	return withDocker(func(ctx context.Context, docker *testcontainers.DockerClient) error {
		_, err := docker.ContainerUnpause(ctx, c.GetContainerID(), client.ContainerUnpauseOptions{})
		return err
	})
}

func (c containerInstance) exited() bool {
	state, err := c.State(context.Background())
	return err != nil || !state.Running
}

func (c containerInstance) log() string {
	r, err := c.Logs(context.Background())
	if err != nil {
		return err.Error()
	}
	defer r.Close()
	text, _ := io.ReadAll(r) // part of a log is better than none
	return string(text)
}

func withDocker(do func(context.Context, *testcontainers.DockerClient) error) error {
	ctx := context.Background()
	docker, err := testcontainers.NewDockerClientWithOpts(ctx)
	if err != nil {
		return err
	}
	defer docker.Close()
	return do(ctx, docker)
}
