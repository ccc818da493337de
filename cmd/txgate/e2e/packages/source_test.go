package packages

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func TestGoInstallFromAGitURL(t *testing.T) {
	checkout, dir := gatewaytest.Root(t), t.TempDir()
	repository := filepath.Join(dir, "repository.git")
	env := []string{
		"GIT_CONFIG_GLOBAL=" + filepath.Join(dir, "gitconfig"), "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file",
	}
	git := func(args ...string) {
		run(t, checkout, env, "git", append([]string{"--git-dir", repository, "--work-tree", checkout}, args...)...)
	}
	run(t, dir, env, "git", "init", "--bare", repository)
	git("add", "--all")
	git("-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--message", "The working tree")
	git("tag", "v0.1.2")
	git("config", "--global", "url.file://"+repository+".insteadOf", "https://github.com/txgate/txgate")

	// A module cache of its own keeps this version out of the user's, which serves it the libraries.
	run(t, checkout, nil, "go", "mod", "download")
	env = append(env, "GOPROXY=file://"+run(t, checkout, nil, "go", "env", "GOMODCACHE")+"/cache/download",
		"GOMODCACHE="+filepath.Join(dir, "modules"), "GOFLAGS=-modcacherw -trimpath", "GOBIN="+dir,
		"GOPRIVATE=github.com/txgate", "GONOPROXY=github.com/txgate", "GOSUMDB=off", "GOTOOLCHAIN=local")
	run(t, dir, env, "go", "install", "github.com/txgate/txgate/cmd/txgate@latest")

	// It runs as the Dockerfile would run it, which no test builds.
	dockerfile := read(t, checkout, "Dockerfile")
	config := regexp.MustCompile(`(\S+) /data/(\S+\.yaml)`).FindStringSubmatch(dockerfile)
	var args []string
	must(t, json.Unmarshal([]byte(regexp.MustCompile(`(?m)^CMD (.*)`).FindStringSubmatch(dockerfile)[1]), &args))
	must(t, os.Mkdir(filepath.Join(dir, "data"), 0o700))
	s := newSite(t, filepath.Join(dir, "txgate"), filepath.Join(dir, "data", config[2]), read(t, checkout, config[1]))
	if version := s.txgate("version"); !strings.HasPrefix(version, "txgate v0.1.2 ") {
		t.Errorf("got %s", version)
	}
	s.txgate("user", "add", "alice", "--role", "app", "--admin", "--config", "txgate.yaml")
	s.serve(nil, append([]string{s.binary}, args...)...)
	s.mainJob()
}
