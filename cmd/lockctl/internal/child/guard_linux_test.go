package child

import (
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

func TestMain(m *testing.M) {
	Guard()
	os.Exit(m.Run())
}

func TestGuardKillsACommandWhoseGroupItWasNeverTold(t *testing.T) {
	g, err := startGuard()
	if err != nil {
		t.Fatal(err)
	}
	defer g.close()
	g.watch(0, time.Now().Add(time.Hour))
	cmd := exec.Command("sleep", "10")
	cmd.Env, cmd.SysProcAttr = []string{mark(g.process.Pid)}, &syscall.SysProcAttr{Setpgid: true}
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	_ = g.orders.Close() // as when we are killed
	if err := cmd.Wait(); err == nil {
		t.Error("the command ran to its end")
	}
}
