package remotes

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

// The user txgate has just the rights that the examples and the manual ask for.
func TestTheExampleConfigsRun(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		name := map[string]string{"amqp": "rabbitmq", "stomp": "activemq"}[b.scheme]
		example, err := os.ReadFile(filepath.Join(gatewaytest.Root(t), "configs", name+".yaml"))
		check(t, err)
		config := regexp.MustCompile(`@127\.0\.0\.1:\d+`).ReplaceAllString(string(example), "@"+b.Addr)
		g := gatewaytest.New(t, strings.Replace(config, "127.0.0.1:1883", servertest.FreeAddr(), 1))
		variable := strings.ToUpper(name) + "_PASSWORD=" + password
		add := gatewaytest.Command(t, "user", "add", "till-7", "--role", "device", "--config", g.ConfigFile)
		add.Env, add.Stdin = append(add.Env, variable), strings.NewReader("long enough\n")
		if result := gatewaytest.Finish(t, add); result.Status != 0 {
			t.Fatalf("user add: %+v", result)
		}
		g.Process.Env = append(g.Process.Env, variable)
		g.Start()

		d, next := g.Device("till", gatewaytest.Login("till-7", "long enough")), b.listen(t, "sensors.till-7.door")
		remotetest.Expect(t, d, "batch id=1\nput queue=orders body=tea\npublish topic=sensors/till-7/door body=open", "ok state=committed")
		b.expect(t, "orders", "tea")
		b.send(t, "answers", native{body: "brewing"})
		if published, answer := next(), d.Take("inbox").Body(); published != "open" || answer != "brewing" {
			t.Errorf("the topic had %q, and the inbox %q", published, answer)
		}
	})
}
