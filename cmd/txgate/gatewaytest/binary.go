package gatewaytest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/txgate/txgate/queueside/servertest"
)

const (
	raceReport = "WARNING: DATA RACE"
	// raceOptions drops the second that a race build sleeps before it exits.
	raceOptions = "GORACE=atexit_sleep_ms=0"
)

// Build returns the path of the txgate binary: the one that TXGATE_TEST_BINARY
// names, or else one built on first use, with the race detector if we have it.
func Build() (string, error) { return build() }

var build = sync.OnceValues(func() (string, error) {
	if prebuilt := os.Getenv("TXGATE_TEST_BINARY"); prebuilt != "" {
		_, err := os.Stat(prebuilt)
		return prebuilt, err
	}
	root, err := moduleRoot()
	if err != nil {
		return "", err
	}
	if err := noteSources(root); err != nil {
		return "", err
	}
	dir, err := servertest.TempDir("", "binary")
	if err != nil {
		return "", err
	}
	args := []string{"build", "-buildvcs=false", "-o", dir}
	if info, ok := debug.ReadBuildInfo(); ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		args = append(args, "-race")
	}
	cmd := exec.Command("go", append(args, "./cmd/txgate")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building txgate: %w\n%s", err, out)
	}
	return exec.LookPath(filepath.Join(dir, "txgate"))
})

var moduleRoot = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/txgate/txgate").Output()
	if err != nil {
		return "", fmt.Errorf("finding the source of txgate (run this in its checkout): %w", err)
	}
	return strings.TrimSpace(string(out)), nil
})

// noteSources lists every source directory. `go test` sees that, and so does not
// answer from its cache after a change to code that only the binary imports.
func noteSources(root string) error {
	return filepath.WalkDir(root, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return filepath.SkipDir
		}
		return err
	})
}

// Binary is Build for a test.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := Build()
	check(t, err)
	return path
}

// Root returns the top directory of the checkout.
func Root(t testing.TB) string {
	t.Helper()
	root, err := moduleRoot()
	check(t, err)
	return root
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Command prepares txgate with arguments, for a test that sets its input,
// directory or environment before Finish. It is killed when the test ends.
func Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	binary := Binary(t)
	ctx, cancel := context.WithTimeout(context.Background(), servertest.Patience)
	t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env = append(os.Environ(), raceOptions)
	return cmd
}

// Finish runs a command to its end. A status other than 0 does not fail the test.
func Finish(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	var exit *exec.ExitError
	if err := cmd.Run(); err != nil && !errors.As(err, &exit) {
		t.Fatal(err)
	}
	if strings.Contains(stderr.String(), raceReport) {
		t.Errorf("%v reported a race:\n%s", cmd.Args, &stderr)
	}
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// Run runs txgate with arguments, as Finish does.
func Run(t testing.TB, args ...string) Result {
	t.Helper()
	return Finish(t, Command(t, args...))
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
