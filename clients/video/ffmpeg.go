package video

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A tool is a running helper program, such as ffmpeg.
type tool struct {
	*exec.Cmd
	messages head
}

func newTool(name string, args ...string) *tool {
	return command(name, append([]string{"-v", "error"}, args...)...)
}

// command prefers the copy that was installed with this program to the one on the PATH.
func command(name string, args ...string) *tool {
	if self, err := os.Executable(); err == nil {
		for _, dir := range []string{".", "../.deps/env/bin"} {
			if path, err := exec.LookPath(filepath.Join(filepath.Dir(self), dir, name)); err == nil {
				name = path
				break
			}
		}
	}
	t := &tool{Cmd: exec.Command(name, args...)}
	t.Stderr = &t.messages
	t.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // Ctrl-C is ours to handle
	return t
}

// startPiped starts the tool with a pipe as its input or its output, and returns our end.
func (t *tool) startPiped(input bool) (*os.File, error) {
	// A blocking pipe with a large buffer moves a frame with the fewest wake-ups.
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, 1<<20) // a smaller one works too
	ours, theirs := os.NewFile(uintptr(fds[0]), "pipe"), os.NewFile(uintptr(fds[1]), "pipe")
	if input {
		ours, theirs = theirs, ours
		t.Stdin = theirs
	} else {
		t.Stdout = theirs
	}
	defer theirs.Close()
	if err := t.Start(); err != nil {
		ours.Close()
		return nil, err
	}
	return ours, nil
}

// explain replaces the error of a tool that has run with the tool's own words.
func (t *tool) explain(err error) error {
	if text := t.complaint(); err != nil && text != "" {
		return fmt.Errorf("%s: %s", filepath.Base(t.Path), text)
	}
	return err
}

// complaint returns what a tool that has ended printed.
func (t *tool) complaint() string { return redact(strings.TrimSpace(t.messages.text.String())) }

var secrets = regexp.MustCompile(`(://)(?:[^/\s]*@)?([^?\s]*)(?:\?\S*)?`)

// redact drops the password and the query, which may hold a token, from each URL in text.
func redact(text string) string { return secrets.ReplaceAllString(text, "$1$2") }

// wait waits for the tool, if nothing has yet, and returns its failure in its own words.
func (t *tool) wait() error {
	if t.ProcessState != nil {
		return nil
	}
	return t.explain(t.Wait())
}

// stop ends the tool and returns the processor time that it used.
func (t *tool) stop() time.Duration {
	_ = t.Process.Kill() // it may have ended
	_ = t.wait()
	return t.ProcessState.UserTime() + t.ProcessState.SystemTime()
}

// fileURL keeps a file's name from being read as an option or a protocol.
func fileURL(path string) string { return "file:" + path }

// A head keeps the start of what is written to it.
type head struct{ text bytes.Buffer }

func (h *head) Write(p []byte) (int, error) {
	const keep = 1 << 10
	h.text.Write(p[:min(len(p), keep-h.text.Len())])
	return len(p), nil
}
