package transfer_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// The examples run as their comments say, on other ports.
func TestTheExamples(t *testing.T) {
	t.Parallel()
	edge, hub := gatewaytest.New(t, ""), gatewaytest.New(t, "")
	ports := strings.NewReplacer("127.0.0.1:1883", edge.MQTT, "127.0.0.1:1884", hub.MQTT, "127.0.0.1:8443", hub.HTTP)
	for name, g := range map[string]*gatewaytest.Gateway{"edge.yaml": edge, "hub.yaml": hub} {
		text, err := os.ReadFile(filepath.Join(gatewaytest.Root(t), "configs", name))
		if err != nil {
			t.Fatal(err)
		}
		g.WriteFile("txgate.yaml", ports.Replace(string(text)))
	}
	const secret = "p@ss/w:rd#1"
	passwd := gatewaytest.Command(t, "user", "passwd", "edge1", "--config", hub.ConfigFile)
	passwd.Stdin = strings.NewReader(secret + "\n")
	if result := gatewaytest.Finish(t, passwd); result.Status != 0 {
		t.Fatalf("%+v", result)
	}
	edge.Process.Env = append(edge.Process.Env, "HUB_PASSWORD="+secret)
	edge.Start()
	commit(edge.Device("till"), "batch id=1\nput queue=hub.orders body=tea\npublish topic=sensors/till body=21")
	hub.Start()
	back := hub.Device("back")
	expect(t, back, "hub.orders", "tea", "from=edge1/anonymous")
	expect(t, back, "hub.telemetry", "21", "from=edge1/anonymous")
}
