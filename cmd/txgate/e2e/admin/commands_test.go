package admin_test

import (
	"net/http"
	"os/exec"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/gateway/admin"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestTheDeviceProtocolRunsOverHTTP(t *testing.T) {
	config := gatewaytest.Anyone + "queues:\n  orders: {}\n  tiny: {max_depth: 1}\nlimits: {packet: 128KiB}\n"
	eachStore(t, config, func(t *testing.T, s site) {
		equal(t, "reply", s.command("shop", "put tx=X begin id=1 queue=orders body=tea"), "ok op=put id=1 tx=X state=open count=1\n")
		equal(t, "depth before the commit", s.queue("orders").Depth, 0)
		s.Device("shop").Expect("put tx=X id=2 queue=orders body=milk", "ok count=2") // The doors share a client.
		s.command("shop", `{"op":"commit","tx":"X","count":2}`, `"state":"committed"`)
		s.command("shop", "commit tx=X", "duplicate=true")

		s.with("Content-Type", "image/png").command("shop/put/queue=orders/id=3/p.path=a%2Fb", "\x89\n\x00")
		page := fetch[admin.MessagePage](s, "GET /api/queues/orders/messages")
		equal(t, "type", page.Messages[2].Type, "image/png")
		equal(t, "property", page.Messages[2].Props[0], admin.Property{Name: "path", Value: "a/b"})
		equal(t, "body", string(page.Messages[2].Body64), "\x89\n\x00")

		_, body, _ := strings.Cut(s.command("cook", "get tx=G begin id=1 queue=orders"), "\n")
		equal(t, "a body, with nothing added", body, "tea")
		s.command("cook", "commit tx=G")
		equal(t, "depth", s.queue("orders").Depth, 2)

		s.command("shop", "put queue=tiny body=1")
		for command, status := range map[string]int{
			"":                       http.StatusBadRequest,
			"put queue=other body=1": http.StatusNotFound,
			"put queue=tiny body=2":  http.StatusTooManyRequests,
			"backout tx=X":           http.StatusConflict,
		} {
			s.expect("POST /api/commands/shop", command, status, "error", "code=")
		}
		s.expect("POST /api/commands/shop", "put queue=orders\n"+strings.Repeat("x", 128<<10), http.StatusRequestEntityTooLarge, "limits.packet")
		s.expect("GET /api/commands/shop", "", http.StatusMethodNotAllowed, "Use POST")
	})
}

func TestABackEndNeedsOnlyCurl(t *testing.T) {
	curl := servertest.Need(t, "curl")
	s := start(t, users()+anyQueue)
	waiting := exec.CommandContext(t.Context(), curl, "-sf", "-u", "till:till-secret", "-d", "get tx=G begin id=1 queue=jobs wait=1m", s.URL("/api/commands/worker"))
	var output strings.Builder
	waiting.Stdout = &output
	if err := waiting.Start(); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the get to wait", func() bool { return s.as("boss").queue("jobs").Consumers == 1 })
	if err := exec.Command(curl, "-sf", "-u", "till:till-secret", "--data-binary", "a=b", s.URL("/api/commands/shop/put/queue=jobs")).Run(); err != nil {
		t.Fatal(err)
	}
	if err := waiting.Wait(); err != nil || !strings.HasSuffix(output.String(), "deliveries=1\na=b") {
		t.Fatalf("the get gave %q, %v", &output, err)
	}
}

func TestTransactionsAreListedByAgeAndBackedOut(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, s site) {
		s.fill("jobs", 1, "")
		device := s.Device("z-till")
		device.Expect("put tx=a/../1 begin id=1 queue=orders body=tea", "ok")
		device.Expect("get tx=a/../1 id=2 queue=jobs", "ok")
		s.awaitNextMillisecond()
		s.command("camera", "fragment msg=photo part=1 queue=photos body=abc")

		list := fetch[admin.TransactionList](s, "GET /api/transactions?limit=1")
		equal(t, "total", list.Total, 2)
		equal(t, "the oldest", list.Transactions[0].Name, "a/../1")
		path := "/api/transactions/" + list.Transactions[0].ID
		detail := fetch[admin.TransactionDetail](s, "GET "+path)
		same(t, append(detail.Operations[0].Targets, detail.Operations[1].Kind), "queue orders", "get")

		s.expect("POST "+path+"/commit?force=true", "", http.StatusConflict, "not prepared")
		s.expect("POST "+path+"/backout?dry_run=true", "", http.StatusOK)
		equal(t, "claimed after a dry run", s.queue("jobs").Claimed, 1)
		s.expect("POST "+path+"/backout", "", http.StatusOK, `"state":"backed_out"`)
		contains(t, device.Reply().Line(), "state=backed_out")
		equal(t, "ready again", s.queue("jobs").Ready, 1)
		equal(t, "orders", s.queue("orders").Depth, 0)
		s.WaitLog("admin action", "action=backout", "admin=anonymous", "client=z-till")
		s.expect("POST "+path+"/backout", "", http.StatusNotFound)
		s.expect("GET /api/transactions/bad", "", http.StatusNotFound)

		photo := fetch[admin.TransactionList](s, "GET /api/transactions?state=assembling").Transactions[0]
		s.expect("GET /api/transactions/"+photo.ID, "", http.StatusOK, `"parts":1`)
		s.expect("POST /api/transactions/"+photo.ID+"/backout", "", http.StatusOK)
		equal(t, "left", fetch[admin.TransactionList](s, "GET /api/transactions").Total, 0)
	})
}

// awaitNextMillisecond returns when the store's clock has moved on.
func (s site) awaitNextMillisecond() {
	s.fill("tick", 1, "ttl=1ms")
	s.awaitDepth("tick", 0)
}

func TestClientsAreListedDisconnectedAndRemoved(t *testing.T) {
	s := start(t, gatewaytest.Open)
	away := s.Device("away", gatewaytest.Persistent("a-away"))
	away.Subscribe("news")
	s.Device("here", gatewaytest.Persistent("b-here"))
	s.expect("POST /api/clients/disconnect?user=anonymous&client_id=a-away", "", http.StatusOK)
	<-away.Lost()
	s.command("editor", "publish topic=news body=extra")

	page := fetch[admin.ClientPage](s, "GET /api/clients?limit=1")
	if c := page.Clients[0]; c.ClientID != "a-away" || c.Online || c.Backlog != 1 {
		t.Fatalf("the first client is %+v", c)
	}
	equal(t, "the second", fetch[admin.ClientPage](s, "GET /api/clients?cursor="+page.Next).Clients[0].ClientID, "b-here")
	equal(t, "online", len(fetch[admin.ClientPage](s, "GET /api/clients?online=true").Clients), 1)
	equal(t, "found", len(fetch[admin.ClientPage](s, "GET /api/clients?search=away").Clients), 1)

	s.expect("POST /api/clients/remove?user=anonymous", "", http.StatusBadRequest, "client_id")
	s.expect("POST /api/clients/remove?user=anonymous&client_id=a-away", "", http.StatusOK)
	s.WaitLog("admin action", "remove session", "client=a-away")
	s.awaitDepth("dead", 1)
	equal(t, "kept while there is no session", len(fetch[admin.Redriven](s, "POST /api/queues/dead/redrive").Kept), 1)
	back := s.Device("away", gatewaytest.Persistent("a-away"))
	back.Subscribe("news")
	equal(t, "redriven", fetch[admin.Redriven](s, "POST /api/queues/dead/redrive").Messages, 1)
	equal(t, "payload", string(back.Next().Payload()), "extra")
}
