// Package readme checks the README and the manual as a reader would.
package readme

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// prelude spares each `go run` its build, and keeps the clients to the test's own gateway.
const prelude = `
go() { [ "$1 $2" = "run ./cmd/txgate" ] || exit 9; shift 2; exec "$BINARY" "$@" $CONFIG; }
mosquitto_rr() { command mosquitto_rr -h 127.0.0.1 -p "$PORT" "$@"; }
mosquitto_sub() { command mosquitto_sub -h 127.0.0.1 -p "$PORT" "$@"; }
`

func TestTheCommandsInTheREADME(t *testing.T) {
	t.Parallel()
	text := read(t, "README.md")
	servertest.Need(t, "bash")
	serve := blocks(text, "sh")[0]
	dir, mqtt, web := t.TempDir(), "127.0.0.1:1883", regexp.MustCompile(`<http://(.*?)>`).FindStringSubmatch(text)[1]
	env := []string{"BINARY=" + gatewaytest.Binary(t), "GORACE=atexit_sleep_ms=0", "CONFIG=", "TXGATE_URL=", "TXGATE_USER="}
	gateway := &servertest.Server{Args: []string{"bash", "-c", prelude + serve}, Env: env, Dir: dir, ReadyLine: "msg=ready"}
	if !free(mqtt) || !free(web) {
		t.Log("the default ports are taken, so a config moves them")
		mqtt, web = servertest.FreeAddr(), servertest.FreeAddr()
		config := fmt.Sprintf("mqtt: {listen: ['tcp://%s']}\nhttp: {listen: '%s'}%s", mqtt, web, gatewaytest.Open)
		must(t, os.WriteFile(filepath.Join(dir, "txgate.yaml"), []byte(config), 0o600))
		env = append(env, "TXGATE_URL=tcp://"+mqtt)
		gateway.Env = append(gateway.Env, "CONFIG=--config=txgate.yaml")
	}
	must(t, gateway.Start())
	defer gateway.Kill()
	if ready, _ := gateway.WaitLog(0, "msg=ready"); !strings.Contains(ready, mqtt) || !strings.Contains(ready, web) {
		t.Fatalf("it does not listen where the README says: %s", ready)
	}
	response, err := http.Get("http://" + web)
	must(t, err)
	if response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("the console answers %s", response.Status)
	}
	_, err = os.Stat(filepath.Join(dir, "txgate-data"))
	must(t, err)

	steps := strings.Split("\n"+strings.Join(blocks(text, "console"), ""), "\n$ ")[1:]
	if len(steps) == 0 {
		t.Fatal("the README has no commands")
	}
	for _, step := range steps {
		command, want, _ := strings.Cut(step, "\n")
		t.Run(strings.Fields(command)[0], func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), servertest.Patience)
			defer cancel()
			servertest.Need(t, strings.Fields(command)[0])
			cmd := exec.CommandContext(ctx, "bash", "-c", prelude+command)
			cmd.Dir, cmd.Env = dir, append(append(os.Environ(), env...), "PORT="+servertest.Port(mqtt))
			if got := gatewaytest.Finish(t, cmd); got.Status != 0 || strings.TrimSpace(got.Stdout+got.Stderr) != strings.TrimSpace(want) {
				t.Fatalf("%s\n got: %+v\nwant: %s", command, got, want)
			}
		})
		must(t, gateway.Restart()) // "Kill the gateway between any two of these."
	}
	must(t, gateway.Stop())
}

func free(address string) bool {
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

func blocks(markdown, language string) (contents []string) {
	for _, match := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(markdown, -1) {
		contents = append(contents, match[1])
	}
	return contents
}

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(gatewaytest.Root(t), path))
	must(t, err)
	return strings.ReplaceAll(string(text), "\r\n", "\n")
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
