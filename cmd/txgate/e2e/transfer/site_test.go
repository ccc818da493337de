package transfer_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

const password = "transfer-secret"

var hash = strconv.Quote(gatewaytest.Hash(password))

// hubConfig lets edge1 and relay put to hub.*, but only relay to hub.private.
var hubConfig = `
queues:
  "hub.*": {}
  hub.small: {max_depth: 3}
  hub.commands: {commands: true}
  hub.news: {topics: ["hub/#"]}
  hub.fragile: {max_deliveries: 1}
users:
  anonymous: {put: ["*"], get: ["*"], subscribe: ["#"], admin: true}
  edge1: {password: ` + hash + `, put: ["hub.*", lost.*], publish: ["hub/#"], deny: {put: [hub.private]}}
  relay: {password: ` + hash + `, put: ["hub.*", lost.*], publish: ["hub/#"]}
  bob: {password: ` + hash + `, put: [hub.bobs]}
  root: {put: ["*"], get: ["*"]}
  edge1/eve: {put: ["*"]}
`

var edgeUsers = `
queues: {"*": {}}
roles:
  all: {put: ["*"], get: ["*"], publish: ["#"], admin: true}
users:
  anonymous: {roles: [all]}
  bob: {password: ` + hash + `, roles: [all]}
  root: {password: ` + hash + `, roles: [all]}
  eve: {password: ` + hash + `, roles: [all]}
`

// node is a gateway, and the link by which others reach its HTTP listener.
type node struct {
	*gatewaytest.Gateway
	link *servertest.Proxy
	t    *testing.T
}

func newNode(t *testing.T) *node {
	t.Helper()
	g := gatewaytest.New(t, "")
	return &node{g, servertest.NewProxy(t, g.HTTP), t}
}

func (n *node) start(config string) *node {
	n.t.Helper()
	n.Configure(config)
	n.Start()
	return n
}

// address is how transfers name the gateway.
func (n *node) address() string { return "http://" + n.link.Addr + "/soap" }

func (n *node) login(user string) string {
	return fmt.Sprintf("http://%s:%s@%s/soap", user, password, n.link.Addr)
}

func startHub(t *testing.T, more string) *node {
	t.Helper()
	return newNode(t).start(hubConfig + more)
}

// startEdge starts a gateway whose next hop is another. Settings are the remote's.
func startEdge(t *testing.T, next *node, settings string) *node {
	t.Helper()
	return newNode(t).start(edgeConfig(next, settings))
}

func edgeConfig(next *node, settings string) string {
	return edgeUsers + fmt.Sprintf("remotes:\n  hub: {url: %q, queues: [hub.*, lost.*], topics: [hub/#], %s}\n", next.login("edge1"), settings)
}

// relayConfig routes an address or pattern to the next gateway.
func relayConfig(to string, next *node) string {
	return fmt.Sprintf(`
users:
  anonymous: {get: [dead], admin: true}
  edge1: {password: %[1]s}
  relay: {password: %[1]s}
  bob: {password: %[1]s}
routes:
  onward: {to: [%q], url: %q, users: [edge*, relay]}
`, hash, to, next.login("relay"))
}

// chain is an edge and a hub, with or without a forwarder between them.
type chain struct {
	edge, relay, hub *node
	// first is the edge's next hop, and from is how the hub names the edge's user bob.
	first *node
	from  string
}

func startChain(t *testing.T, relayed bool, hubSettings, settings string) *chain {
	t.Helper()
	c := &chain{hub: startHub(t, hubSettings), from: "edge1/bob"}
	if c.first = c.hub; relayed {
		c.relay = newNode(t).start(relayConfig(c.hub.address(), c.hub))
		c.first, c.from = c.relay, "relay/edge1/bob"
		settings = fmt.Sprintf("to: %q, %s", c.hub.address(), settings)
	}
	c.edge = startEdge(t, c.first, "mode: forward, "+settings)
	return c
}

// eachWay runs a test on a direct link, and through a forwarder.
func eachWay(t *testing.T, test func(t *testing.T, relayed bool)) {
	t.Parallel()
	for name, relayed := range map[string]bool{"direct": false, "relayed": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, relayed)
		})
	}
}

func (n *node) as(user string) *gatewaytest.Device {
	n.t.Helper()
	return n.Device(user, gatewaytest.Login(user, password))
}

// api calls the HTTP API, and decodes its answer.
func (n *node) api(method, path, body string, answer any) {
	n.t.Helper()
	request, _ := http.NewRequest(method, n.URL("/api"+path), strings.NewReader(body))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		n.t.Fatal(err)
	}
	defer response.Body.Close()
	data, _ := io.ReadAll(response.Body)
	if err := json.Unmarshal(data, answer); err != nil || response.StatusCode != http.StatusOK {
		n.t.Fatalf("%s answered %s: %s", path, response.Status, data)
	}
}

// load is what a gateway holds for its remotes and routes.
type load struct {
	Backlog  int
	Awaiting int `json:"awaiting_acknowledgement"`
}

func (n *node) load() (total load) {
	n.t.Helper()
	var answer struct{ Remotes []load }
	n.api("GET", "/remotes", "", &answer)
	for _, r := range answer.Remotes {
		total = load{total.Backlog + r.Backlog, total.Awaiting + r.Awaiting}
	}
	return total
}

func (n *node) awaitLoad(want load) {
	n.t.Helper()
	eventually(n.t, fmt.Sprintf("a load of %+v", want), func() bool { return n.load() == want })
}

func (n *node) openTransactions() int {
	n.t.Helper()
	var answer struct{ Transactions []struct{ ID string } }
	n.api("GET", "/transactions", "", &answer)
	return len(answer.Transactions)
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(servertest.Patience / 2); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func await(t *testing.T, what string, event <-chan struct{}) {
	t.Helper()
	select {
	case <-event:
	case <-time.After(servertest.Patience / 2):
		t.Fatalf("waited in vain for %s", what)
	}
}

// expect takes a queue's next message, and requires its body and some words of its reply.
func expect(t *testing.T, d *gatewaytest.Device, queue, body, words string) gatewaytest.Reply {
	t.Helper()
	got := d.Take(queue)
	if got.Body() != body || !got.Has(words) {
		t.Fatalf("%s gave %.300q, want %.40q with %s", queue, got, body, words)
	}
	return got
}

// expectDead takes the next dead letter, whose reason must have a text.
func expectDead(t *testing.T, d *gatewaytest.Device, body, reason string) {
	t.Helper()
	if got := expect(t, d, "dead", body, "origin=$remote/hub").Field("reason"); !strings.Contains(got, reason) {
		t.Fatalf("the reason for %.40q is %q, want %q in it", body, got, reason)
	}
}

func expectOnly(t *testing.T, d *gatewaytest.Device, queue string, bodies ...string) {
	t.Helper()
	if got := d.Drain(queue); !slices.Equal(got, bodies) {
		t.Fatalf("%s held %.40q, want %.40q", queue, got, bodies)
	}
}

func commit(d *gatewaytest.Device, command string) { d.Expect(command, "ok state=committed") }
