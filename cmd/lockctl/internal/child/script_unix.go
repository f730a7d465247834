//go:build unix

package child

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// checkScript foresees the usual reasons for the kernel to refuse an executable file.
func checkScript(path string) error {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil // a binary need not be readable
	}
	defer f.Close()
	head, err := io.ReadAll(io.LimitReader(f, 256))
	if err != nil {
		return err
	}
	line, isScript := strings.CutPrefix(string(head), "#!")
	if !isScript && bytes.IndexByte(head, 0) >= 0 {
		return nil
	}
	line, _, _ = strings.Cut(line, "\n")
	words := strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || r == '\t' })
	if !isScript || len(words) == 0 {
		return errors.New("it is not a binary and has no #! line")
	}
	interpreter, err := filepath.Abs(words[0])
	if err == nil {
		_, err = exec.LookPath(interpreter)
	}
	if err == nil && filepath.Base(interpreter) == "env" && len(words) == 2 && !strings.ContainsAny(words[1], "-=") {
		_, err = find(words[1])
	}
	if err != nil {
		return fmt.Errorf("its interpreter %q: %w", line, err)
	}
	return nil
}
