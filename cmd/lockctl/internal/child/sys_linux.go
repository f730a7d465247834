package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// executable works even after an upgrade has replaced the file.
func executable() (string, error) { return "/proc/self/exe", nil }

// tie makes the command die with this process, even if the guard does too. It also
// makes its orphans our children: in a container nobody else may reap them, and
// their group would never end.
func tie(attr *syscall.SysProcAttr) {
	attr.Pdeathsig = syscall.SIGKILL
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
}
