package soap

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// run returns the lines that a program prints.
func run(t *testing.T, dir, program string, args ...string) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*servertest.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, servertest.Need(t, program), args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), "no_proxy=*")
	result := gatewaytest.Finish(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: %+v", cmd.Args, result)
	}
	return strings.Split(strings.TrimSpace(result.Stdout), "\n")
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestZeepThroughTheWSDL(t *testing.T) {
	const python = "/usr/bin/python3"
	if _, err := os.Stat("/usr/lib/python3/dist-packages/zeep"); err != nil {
		servertest.Missing(t, "python3-zeep is not installed; `make servers` installs it")
	}
	g, c := start(t, users("q"))
	for _, port := range []string{"Soap11", "Soap12"} {
		same(t, run(t, "testdata", python, "application.py", c.url+"?wsdl", port),
			"detached at 1", `bob text/xml b'<order>\xff\r\n</order>'`, "bob text/xml b'<total/>'", "AccessDenied")
		same(t, g.Device("kitchen", gatewaytest.Login("bob", "hunter2")).Drain("q"), "for a device")
	}
}

// buildInitiators compiles testdata/initiator.c for SOAP 1.1 and 1.2. What soapcpp2
// makes is under the GPL, so it exists only in the test's directory.
func buildInitiators(t *testing.T, rmHeader string) map[string]string {
	const gsoap = "/usr/share/gsoap"
	servertest.Need(t, "soapcpp2")
	dir := t.TempDir()
	// The plugin's declaration for 2005/02 does not match its definition.
	declarations := strings.Replace(read(t, gsoap+"/plugin/wsrmapi.h"), "struct wsrm__TerminateSequenceType *res)", "struct wsrm__TerminateSequenceResponseType *res)", 1)
	for name, content := range map[string]string{
		"queuing.h":   fmt.Sprintf("#import %q\n%s", rmHeader, read(t, "testdata/queuing.h")),
		"initiator.c": read(t, "testdata/initiator.c"),
		"wsrmapi.h":   declarations,
		"wsrmapi.c":   read(t, gsoap+"/plugin/wsrmapi.c"),
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	flags := append(strings.Fields(run(t, dir, "pkg-config", "--cflags", "--libs", "gsoap")[0]), "-w", "-I.", "-I"+gsoap+"/plugin")
	programs := map[string]string{}
	for _, minor := range []string{"1", "2"} {
		run(t, dir, "soapcpp2", "-c", "-C", "-L", "-x", "-w", "-"+minor, "-I"+gsoap+":"+gsoap+"/import", "queuing.h")
		if minor == "1" { // These are the same for both.
			run(t, dir, "gcc", append([]string{"-c", "soapC.c", "wsrmapi.c", gsoap + "/plugin/wsaapi.c", gsoap + "/plugin/threads.c", gsoap + "/custom/duration.c"}, flags...)...)
		}
		program := filepath.Join(dir, "initiator"+minor)
		run(t, dir, "gcc", append([]string{"-o", program, "initiator.c", "soapClient.c", "soapC.o", "wsrmapi.o", "wsaapi.o", "threads.o", "duration.o"}, flags...)...)
		programs["SOAP 1."+minor] = program
	}
	return programs
}

func TestGSOAPSendsOnAReliableSequence(t *testing.T) {
	g, c := start(t, gatewaytest.Open)
	bodies, args := []string{"<a>1</a>", "<a>2</a>", "<a>3</a>"}, []string{c.url, "q"}
	for _, body := range bodies {
		args = append(args, base64.StdEncoding.EncodeToString([]byte(body)))
	}
	for _, rm := range []string{"wsrm5.h", "wsrm.h"} {
		for version, initiator := range buildInitiators(t, rm) {
			same(t, run(t, "", initiator, args...), "created in "+version, "1-1", "1-3", "terminated")
			same(t, g.Device("kitchen").Drain("q"), bodies...)
		}
	}
}
