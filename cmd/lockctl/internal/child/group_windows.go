package child

import (
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Notify returns the signals that are meant for the command.
func Notify() <-chan os.Signal {
	signals := make(chan os.Signal, 16)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	return signals
}

// Guard does nothing on Windows.
func Guard() {}

func checkScript(string) error { return nil }

// A guard is a job object, whose processes Windows kills when this process ends.
type guard struct{ job windows.Handle }

func startGuard() (*guard, error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	g := &guard{job: job}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, err = windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation, uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	if err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (g *guard) close() { _ = windows.CloseHandle(g.job) }

// A group is the processes in the guard's job.
type group struct {
	job    windows.Handle
	events chan os.Signal // wakes Run when the first process has ended
	ended  chan struct{}
	cmd    *exec.Cmd
}

func (c *Command) start(env []string, _ time.Time) (*group, error) {
	// It starts suspended, so that it has no child before it is in the job.
	cmd := &exec.Cmd{
		Path: c.path, Args: c.args, Env: env, Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr,
		SysProcAttr: &syscall.SysProcAttr{CreationFlags: windows.CREATE_SUSPENDED},
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	if err := enlist(c.guard.job, cmd.Process.Pid); err != nil {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		return nil, err
	}
	g := &group{job: c.guard.job, events: make(chan os.Signal, 1), ended: make(chan struct{}), cmd: cmd}
	go func() {
		_ = cmd.Wait()
		close(g.ended)
		g.events <- nil
	}()
	return g, nil
}

// resumeProcess stands in for ResumeThread, whose handle os/exec doesn't keep.
var resumeProcess = windows.NewLazySystemDLL("ntdll.dll").NewProc("NtResumeProcess")

func enlist(job windows.Handle, pid int) error {
	process, err := windows.OpenProcess(windows.PROCESS_SET_QUOTA|windows.PROCESS_TERMINATE|windows.PROCESS_SUSPEND_RESUME, false, uint32(pid))
	if err != nil {
		return err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	if err := windows.AssignProcessToJobObject(job, process); err != nil {
		return err
	}
	if status, _, _ := resumeProcess.Call(uintptr(process)); status != 0 {
		return windows.NTStatus(status)
	}
	return nil
}

func (g *group) close() {}

func (g *group) extend(time.Time) {}

func (g *group) kill() { _ = windows.TerminateJobObject(g.job, 128+uint32(syscall.SIGKILL)) }

// terminate does nothing: Windows can't ask one command on a shared console to stop.
func (g *group) terminate() {}

// handle does nothing: the command shares our console, and gets its events itself.
func (g *group) handle(os.Signal) {}

func (g *group) gone() (code int, gone bool) {
	select {
	case <-g.ended:
	default:
		return 0, false
	}
	var usage struct { // JOBOBJECT_BASIC_ACCOUNTING_INFORMATION
		_      [4]int64
		_, _   uint32
		active uint32
		_      uint32
	}
	err := windows.QueryInformationJobObject(g.job, windows.JobObjectBasicAccountingInformation, uintptr(unsafe.Pointer(&usage)), uint32(unsafe.Sizeof(usage)), nil)
	if err != nil {
		g.kill()
	}
	return g.cmd.ProcessState.ExitCode(), usage.active == 0
}
