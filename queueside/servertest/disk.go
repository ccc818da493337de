package servertest

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
)

// SmallDisk returns the top of an empty file system, of kind "tmpfs" or "ext4",
// for a test to fill. It is mounted in a namespace that ends with the test's
// process, however that ends. ext4 needs the superuser, and is skipped otherwise.
func SmallDisk(t testing.TB, kind string, size int64) string {
	t.Helper()
	dir := t.TempDir()
	args, mount := []string{"--mount"}, `mount -t tmpfs -o size="$2" tmpfs "$1"`
	if kind == "ext4" {
		mount = `truncate -s "$2" "$1/image" && mkfs.ext4 -q -m 0 -b 4096 "$1/image" && mount -o loop "$1/image" "$1"`
	}
	if os.Geteuid() != 0 {
		if kind == "ext4" {
			t.Skip("only the superuser may mount ext4")
		}
		args = append(args, "--map-root-user")
	}
	holder := exec.Command("unshare", append(args, "sh", "-c", mount+" && echo mounted && read _", "sh", dir, strconv.FormatInt(size, 10))...)
	var complaint strings.Builder
	holder.Stderr = &complaint
	hold, err := holder.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	out, err := holder.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := holder.Start(); err != nil {
		Missing(t, fmt.Sprintf("unshare, to mount a small %s: %v", kind, err))
	}
	release := func() {
		_ = hold.Close()
		_ = holder.Wait()
	}
	t.Cleanup(release)
	if line, _ := bufio.NewReader(out).ReadString('\n'); line != "mounted\n" {
		release()
		Missing(t, fmt.Sprintf("permission to mount a small %s: %s", kind, &complaint))
	}
	return filepath.Join("/proc", strconv.Itoa(holder.Process.Pid), "root", dir)
}
