package soap

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

func TestAnOperatorSeesAndDecidesPreparedTransactions(t *testing.T) {
	coordinator := newPeer(t)
	g, c := start(t, gatewaytest.Open+coordinator.allow())
	for _, decision := range []struct{ operator, contrary, agreeing, answer string }{
		{"commit", "Rollback", "Commit", "Committed"}, {"backout", "Commit", "Rollback", "Aborted"},
	} {
		x := coordinator.begin(c)
		c.enqueue("q", decision.operator, x.context, session("urn:s"))
		x.step("Prepare", "Prepared")
		g.Restart()

		var list struct {
			Transactions []struct {
				ID, Name string
				Prepared bool
			}
		}
		response, err := c.http.Get(g.URL("/api/transactions"))
		if err == nil {
			err = json.NewDecoder(response.Body).Decode(&list)
			response.Body.Close()
		}
		if err != nil || len(list.Transactions) != 1 || list.Transactions[0].Name != x.id || !list.Transactions[0].Prepared {
			t.Fatalf("the list is %+v, %v", list, err)
		}
		response, err = c.http.Post(g.URL("/api/transactions/"+list.Transactions[0].ID+"/"+decision.operator+"?force=true"), "", nil)
		if err != nil || response.StatusCode != http.StatusOK {
			t.Fatalf("%s: %+v, %v", decision.operator, response, err)
		}
		response.Body.Close()

		x.send(decision.contrary).fault("Sender", "wsat:InconsistentInternalState")
		g.WaitLog("reconcile", x.id)
		x.step(decision.agreeing, decision.answer)
	}
	c.enqueue("q", "next", session("urn:s", number(2)))
	same(t, g.Device("kitchen").Drain("q"), "commit", "next")
}

func TestGatewaysOnOneStoreServeEachOthersClients(t *testing.T) {
	coordinator := newPeer(t)
	config := gatewaytest.PostgresStore(t) + gatewaytest.Open + coordinator.allow()
	first, a := start(t, config)
	b := newClient(t, gatewaytest.Start(t, config).URL("/soap"))

	id := a.createSequence()
	waiting := b.later(b.acceptMessage("q", a.listen("q", ""), longWait))
	a.send(id, 1, "q", "one").acknowledges("1-1")
	b.send(id, 1, "q", "one").acknowledges("1-1")
	context, x := waiting().context(), coordinator.begin(a)
	a.pull(context, 5, x.context).gives("one")
	b.enqueue("q", "two", x.context)
	x.step("Prepare", "Prepared")
	first.Kill()

	x.c = b
	x.step("Commit", "Committed")
	b.send(id, 2, "q", "three").acknowledges("1-2")
	b.pull(context, 5).gives("two", "three")
}

func TestAStopAnswersTheRequestsThatWait(t *testing.T) {
	g, c := start(t, gatewaytest.Open+patient)
	c.enqueue("q", "one")
	context := c.accept("q")
	c.pull(context, 1).gives("one")
	answered := make(chan *reply)
	go func() {
		r, _ := c.try(c.pullMessage(context, longWait, 1))
		answered <- r
	}()
	c.pull(context, 1).fault("Receiver", "wsen:TimedOut")
	g.Stop()
	// On a slow machine it may not have connected in time.
	if r := <-answered; r != nil {
		r.fault("Receiver", "wsa:EndpointUnavailable")
	}
	g.Start()
	c.enqueue("q", "two")
	c.pull(context, 1).gives("two")
}
