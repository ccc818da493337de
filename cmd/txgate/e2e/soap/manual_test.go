package soap

import (
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// blocks joins the manual's code blocks of one language.
func blocks(t *testing.T, language string) (joined string) {
	manual := read(t, filepath.Join(gatewaytest.Root(t), "docs", "soap.md"))
	for _, block := range regexp.MustCompile("(?s)```"+language+"\n(.*?)```").FindAllStringSubmatch(manual, -1) {
		joined += block[1]
	}
	return joined
}

func TestTheManualsCurlExamples(t *testing.T) {
	servertest.Need(t, "curl")
	g, _ := start(t, gatewaytest.Open)
	script := strings.ReplaceAll(blocks(t, "sh"), "127.0.0.1:8080", g.HTTP)
	same(t, run(t, "", "sh", "-ec", script), strings.Split(strings.TrimSpace(blocks(t, "text")), "\n")...)
	same(t, g.Device("kitchen").Drain("orders"), "<order>cake</order>")
}

func TestTheManualsConfig(t *testing.T) {
	t.Parallel()
	ca, g := servertest.NewCA(t), gatewaytest.New(t, blocks(t, "yaml"))
	for name, path := range map[string]string{"server.pem": ca.Server.CertFile, "server.key": ca.Server.KeyFile, "clients.pem": ca.CertFile} {
		g.WriteFile(name, read(t, path))
	}
	if result := gatewaytest.Run(t, "check", "--config", g.ConfigFile); result.Status != 0 {
		t.Errorf("%+v", result)
	}
}
