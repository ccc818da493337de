package packages

import (
	"debug/elf"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestTheDebianPackage(t *testing.T) {
	servertest.Need(t, "dpkg-deb")
	servertest.Need(t, "zip")
	dist, root, arch := t.TempDir(), t.TempDir(), runtime.GOARCH
	if arch == "arm" {
		arch = "armv7"
	}
	run(t, dist, []string{"VERSION=v1.2.3-rc1"}, filepath.Join(gatewaytest.Root(t), ".ci/dist"), dist, "linux/"+arch)
	if sums := run(t, dist, nil, "sha256sum", "-c", "SHA256SUMS"); strings.Count(sums, "OK") != 2 {
		t.Errorf("want an archive and a package:\n%s", sums)
	}
	debs, _ := filepath.Glob(filepath.Join(dist, "txgate_1.2.3~rc1_*.deb"))
	if len(debs) != 1 {
		t.Fatalf("the packages are %q", debs)
	}
	run(t, dist, nil, "dpkg-deb", "--raw-extract", debs[0], root)
	run(t, root, nil, "md5sum", "--quiet", "-c", "DEBIAN/md5sums")
	for file, want := range map[string]string{
		"DEBIAN/conffiles": "/etc/txgate/txgate.yaml",
		"usr/share/bash-completion/completions/txgate":    "__start_txgate",
		"usr/share/zsh/vendor-completions/_txgate":        "#compdef txgate",
		"usr/share/fish/vendor_completions.d/txgate.fish": "complete -c txgate",
		"usr/share/doc/txgate/docs/configuration.md":      "# Configuration",
		"usr/share/doc/txgate/configs/devices.yaml":       "roles:",
		"usr/share/doc/txgate/NOTICES":                    "Eclipse",
	} {
		if !strings.Contains(read(t, root, file), want) {
			t.Errorf("%s lacks %q", file, want)
		}
	}
	binary := filepath.Join(root, "usr/bin/txgate")
	requireStatic(t, binary)

	rooted := strings.NewReplacer("/usr/bin/txgate", binary, "/etc/txgate", root+"/etc/txgate", "/var/lib/txgate", root+"/var/lib/txgate")
	config, unit := filepath.Join(root, "etc/txgate/txgate.yaml"), rooted.Replace(read(t, root, "lib/systemd/system/txgate.service"))
	s := newSite(t, binary, config, rooted.Replace(read(t, config)))
	if version := s.txgate("version"); !strings.HasPrefix(version, "txgate v1.2.3-rc1 ") {
		t.Errorf("got %s", version)
	}
	must(t, os.WriteFile(filepath.Join(root, "etc/txgate/passwd"), nil, 0o600)) // as postinst does
	actAsSystemd(t, s, unit, func() { s.txgate("user", "add", "alice", "--role", "app", "--config", config) })
	s.mainJob()
	if files, _ := os.ReadDir(filepath.Join(root, "var/lib/txgate")); len(files) == 0 {
		t.Error("the store is not in /var/lib/txgate")
	}

	t.Run("systemd-analyze", func(t *testing.T) {
		path := filepath.Join(dist, "txgate.service")
		must(t, os.WriteFile(path, []byte(unit), 0o644))
		if complaints := run(t, dist, nil, "sh", "-c", `"$0" verify "$1" 2>&1`, servertest.Need(t, "systemd-analyze"), path); strings.Contains(complaints, "txgate") {
			t.Error(complaints)
		}
	})
}

func requireStatic(t *testing.T, binary string) {
	file, err := elf.Open(binary)
	must(t, err)
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		t.Error("the binary is linked dynamically")
	}
}

// actAsSystemd starts the unit, awaits its notice, makes a change and reloads it.
func actAsSystemd(t *testing.T, s *site, unit string, change func()) {
	commands := func(key string) (lines []string) {
		for _, match := range regexp.MustCompile(`(?m)^`+key+`=(.*)$`).FindAllStringSubmatch(unit, -1) {
			lines = append(lines, match[1])
		}
		return lines
	}
	socket := filepath.Join(t.TempDir(), "n")
	notices, err := net.ListenPacket("unixgram", socket)
	must(t, err)
	t.Cleanup(func() { notices.Close() })
	s.serve([]string{"NOTIFY_SOCKET=" + socket}, strings.Fields(commands("ExecStart")[0])...)
	notice := make([]byte, 100)
	notices.SetReadDeadline(time.Now().Add(servertest.Patience))
	if n, _, err := notices.ReadFrom(notice); err != nil || string(notice[:n]) != "READY=1" {
		t.Fatalf("got %q, %v", notice[:n], err)
	}

	change()
	for _, command := range commands("ExecReload") {
		run(t, s.dir, []string{fmt.Sprint("MAINPID=", s.gateway.PID())}, "sh", "-c", command)
	}
	_, err = s.gateway.WaitLog(0, "msg=reloaded")
	must(t, err)
}
