package testserver

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// processes runs the program at one path on this machine.
type processes struct{ path string }

func findLocal(p program) (processes, error) {
	// Debian keeps PostgreSQL and PgBouncer off a user's PATH.
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + p.name)
	slices.Reverse(versions)
	for _, name := range slices.Concat([]string{p.name, "/usr/sbin/" + p.name}, versions) {
		if path, err := exec.LookPath(name); err == nil {
			return processes{path}, nil
		}
	}
	return processes{}, notInstalled(p.name, p.packages)
}

func (r processes) start(c command) (instance, error) {
	out, err := os.Create(filepath.Join(c.dir, "log"))
	if err != nil {
		return nil, err
	}
	defer out.Close()

	argv := c.argv(r.path)
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir = c.dir
	// Servers read settings from the environment, so they get none of the
	// caller's. The PATH lets the setup command find the program's siblings.
	cmd.Env = []string{"LC_ALL=C", "PATH=" + filepath.Dir(r.path) + ":" + os.Getenv("PATH")}
	cmd.Stdout, cmd.Stderr = out, out
	cmd.SysProcAttr = serverAttr(c.program)

	p := &processInstance{cmd: cmd, quit: c.program.quit, logFile: out.Name(), done: make(chan struct{})}
	started := make(chan error)
	go func() {
		defer close(p.done)
		// The parent-death signal is sent when the forking thread ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // servers end by a signal
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

func (r processes) client(t testing.TB, c command) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), r.path, c.args...)
	cmd.Dir = c.dir
	cmd.SysProcAttr = clientAttr()
	return cmd
}

type processInstance struct {
	cmd     *exec.Cmd
	quit    syscall.Signal
	logFile string
	done    chan struct{}
}

func (p *processInstance) pause() error {
	_, err := p.each((*process.Process).Suspend)
	return err
}

func (p *processInstance) resume() error {
	_, err := p.each((*process.Process).Resume)
	return err
}

func (p *processInstance) kill() error {
	if p.exited() {
		return nil
	}
	// Frozen, it can't fork, and its children can't react to its death.
	family, err := p.each((*process.Process).Suspend)
	for _, member := range slices.Backward(family) {
		err = errors.Join(err, ignoreGone(member.Kill()))
	}
	if err != nil {
		return err
	}
	<-p.done
	// PostgreSQL won't start again while an old backend is still dying.
	for _, child := range family[1:] {
		for alive(child) {
			time.Sleep(time.Millisecond)
		}
	}
	return nil
}

func (p *processInstance) stop() error {
	if p.quit == 0 || p.exited() {
		return p.kill()
	}
	if err := errors.Join(p.resume(), p.cmd.Process.Signal(p.quit)); err != nil {
		return err
	}
	<-p.done
	return nil
}

func (p *processInstance) exited() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *processInstance) log() string {
	text, err := os.ReadFile(p.logFile)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

// each signals the server and then its children, and returns them in that order.
// A process group wouldn't do: every PostgreSQL backend starts its own.
func (p *processInstance) each(signal func(*process.Process) error) ([]*process.Process, error) {
	server := &process.Process{Pid: int32(p.cmd.Process.Pid)}
	if err := signal(server); err != nil {
		return nil, err
	}
	children, err := server.Children()
	for _, child := range children {
		err = errors.Join(err, ignoreGone(signal(child)))
	}
	return append([]*process.Process{server}, children...), err
}

func alive(p *process.Process) bool {
	status, err := p.Status()
	return err == nil && !slices.Contains(status, process.Zombie)
}

func ignoreGone(err error) error {
	if errors.Is(err, os.ErrProcessDone) {
		return nil
	}
	return err
}
