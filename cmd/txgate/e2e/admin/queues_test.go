package admin_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/gateway/admin"
)

// many takes several jobs to walk.
const many = 9000

func TestBrowsingChangesNothingAndAPurgeSparesClaims(t *testing.T) {
	eachStore(t, gatewaytest.Open, func(t *testing.T, s site) {
		s.fill("orders", many, "")
		s.command("shop", "put queue=orders session=s body=in a session")
		s.command("shop", "put queue=orders delay=1h\n"+strings.Repeat("é", 50_000))
		seen := 0
		var last admin.Message
		for cursor := ""; seen == 0 || cursor != "&cursor="; {
			page := fetch[admin.MessagePage](s, "GET /api/queues/orders/messages?limit=1000&max=15"+cursor)
			for _, last = range page.Messages {
				if seen < many {
					equal(t, "body", *last.Body, strconv.Itoa(seen))
				}
				seen++
			}
			cursor = "&cursor=" + page.Next
		}
		equal(t, "messages browsed", seen, many+2)
		if *last.Body != "ééééééé" || !last.More || last.Size != 100_000 || last.Due.IsZero() {
			t.Fatalf("the last message is %+v", last)
		}
		whole := fetch[admin.MessagePage](s, "GET /api/queues/orders/messages?max=100000&id="+last.ID).Messages
		equal(t, "the whole body", *whole[0].Body, strings.Repeat("é", 50_000))
		s.command("cook", "get tx=G begin id=1 queue=orders", "deliveries=1\n0")

		plan := fetch[admin.Removal](s, "POST /api/queues/orders/purge?dry_run=true")
		equal(t, "depth after a dry run", s.queue("orders").Depth, many+2)
		done := fetch[admin.Removal](s, "POST /api/queues/orders/purge")
		plan.DryRun = false
		equal(t, "the dry run", plan, done)
		equal(t, "the purge", done, admin.Removal{Queue: "orders", Messages: many + 1, Bytes: done.Bytes, Left: 1, Claimed: 1})
		s.WaitLog("admin action", "action=purge", "queue=orders", fmt.Sprint("messages=", many+1))
		equal(t, "purges logged", strings.Count(s.Log(), "action=purge"), 1)

		s.Restart()
		s.expect("DELETE /api/queues/orders", "", http.StatusConflict)
		s.command("cook", "backout tx=G")
		same(t, s.Device("cook").Drain("orders"), "0")
		s.expect("DELETE /api/queues/orders", "", http.StatusOK)
		equal(t, "queues left", fetch[admin.QueueList](s, "GET /api/queues").Total, 1)
	})
}

func TestAMistakeInARequestDestroysNothing(t *testing.T) {
	s := start(t, gatewaytest.Anyone+"queues:\n  orders: {}\n  unused: {}\n")
	s.fill("orders", 3, "")
	for query, explanation := range map[string]string{
		"dryrun=true": "dry_run", "dry_run": "needs one value", "dry_run=yes": "true or false", "id=": "needs one value", "id=7": "24 hex digits",
		"limit=0": "from 1", "limit=1&limit=2": "once", "origin=a;b": "Percent-encode",
	} {
		s.expect("POST /api/queues/orders/purge?"+query, "", http.StatusBadRequest, explanation)
	}
	s.expect("POST /api/queues/orders/purge", `{"dry_run":true}`, http.StatusBadRequest, "no body")
	s.expect("GET /api/queues/orders/purge", "", http.StatusMethodNotAllowed)
	s.expect("GET /api/queues/orders/messages?cursor=AAAAAAAAAAAAAAAA", "", http.StatusBadRequest)
	s.expect("POST /api/queues/orders/redrive?to=orders", "", http.StatusBadRequest)
	s.expect("POST /api/queues/orders/redrive?to=other", "", http.StatusNotFound)
	s.expect("POST /api/queues/$delayed/purge", "", http.StatusNotFound)
	s.expect("GET /api/queues/other", "", http.StatusNotFound, "There is no queue other")
	s.expect("GET /api/queues/unused", "", http.StatusOK, `"name":"unused"`, `"depth":0`)
	equal(t, "depth", s.queue("orders").Depth, 3)

	s.Configure(gatewaytest.Anyone)
	s.Restart()
	s.expect("GET /api/status", "", http.StatusOK, "Queue orders has left the config, and still holds 3 messages.")
	equal(t, "purged", fetch[admin.Removal](s, "POST /api/queues/orders/purge?limit=2").Left, 1)
}

func TestRedriveGoesToEachOrigin(t *testing.T) {
	config := gatewaytest.Open + "  poison: {max_deliveries: 1}\n  small: {max_depth: 3}\n"
	eachStore(t, config, func(t *testing.T, s site) {
		s.fill("orders", many, "ttl=1ms")
		s.fill("small", 3, "ttl=1ms")
		s.command("shop", "put queue=poison p.kind=bad priority=7 body=x")
		s.command("cook", "get tx=G begin id=1 queue=poison")
		s.command("cook", "backout tx=G")
		s.command("shop", "put queue=dead body=put here on purpose")
		s.awaitDepth("dead", many+5)
		reasons := fetch[admin.ReasonList](s, "GET /api/queues/dead/reasons").Reasons
		equal(t, "reasons", fmt.Sprint(reasons), fmt.Sprintf("[{orders expired %d} {small expired 3} {poison max_deliveries 1}]", many))

		id := fetch[admin.MessagePage](s, "GET /api/queues/dead/messages?reason=max_deliveries").Messages[0].ID
		equal(t, "one redriven", fetch[admin.Redriven](s, "POST /api/queues/dead/redrive?id="+id).Messages, 1)
		reply := s.Device("cook").Take("poison")
		if !reply.Has("message_id="+id+" deliveries=1 priority=7 p.kind=bad") || reply.Field("origin") != "" {
			t.Fatalf("the redriven message is %s", reply.Line())
		}

		s.command("shop", "put queue=small body=new")
		plan := fetch[admin.Redriven](s, "POST /api/queues/dead/redrive?dry_run=true")
		done := fetch[admin.Redriven](s, "POST /api/queues/dead/redrive")
		plan.DryRun = false
		equal(t, "the dry run", fmt.Sprint(plan), fmt.Sprint(done))
		equal(t, "redriven", done.Messages, many+2)
		contains(t, fmt.Sprint(done.Kept), "no origin", "max_depth")
		s.WaitLog("admin action", "action=redrive", fmt.Sprint("messages=", many+2))

		s.Restart()
		equal(t, "orders, which do not expire again", s.queue("orders").Depth, many)
		same(t, s.bodies("orders")[:3], "0", "1", "2")
		same(t, s.bodies("small"), "new", "0", "1")
		equal(t, "left", fetch[admin.Redriven](s, "POST /api/queues/dead/redrive?to=spare").Left, 0)
		equal(t, "moved", s.queue("spare").Depth, 2)
	})
}

func TestARedriveEndsThoughItsMessagesComeStraightBack(t *testing.T) {
	s := start(t, gatewaytest.Open+"  brief: {ttl: 1ms}\n")
	s.fill("brief", many, "")
	s.awaitDepth("dead", many)
	equal(t, "redriven", fetch[admin.Redriven](s, "POST /api/queues/dead/redrive").Messages, many)
	s.awaitDepth("dead", many)
}

func TestAFailedCallIsRedriven(t *testing.T) {
	var mended atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !mended.Load() {
			panic(http.ErrAbortHandler)
		}
		io.Copy(w, r.Body)
	}))
	t.Cleanup(server.Close)
	s := start(t, gatewaytest.Open+"services:\n  echo: {url: "+server.URL+", retry_for: 1ms}\n")
	s.command("shop", "call service=echo app=a body=hello")
	s.awaitDepth("dead", 1)
	mended.Store(true)
	equal(t, "redriven", fetch[admin.Redriven](s, "POST /api/queues/dead/redrive").Messages, 1)
	s.command("shop", "get tx=G begin id=1 app=a wait=1m", "The call failed")
	s.command("shop", "get tx=G id=2 app=a wait=1m", "\nhello")
}

func TestARemotesBacklogAndItsDeadLetters(t *testing.T) {
	t.Parallel()
	hub := site{Gateway: gatewaytest.New(t, gatewaytest.Anyone), t: t}
	remote := "remotes:\n  hub: {url: " + hub.URL("/soap") + ", mode: forward, queues: [sales]}\n"
	edge := site{Gateway: gatewaytest.Start(t, gatewaytest.Anyone+remote), t: t}
	edge.fill("sales", 2, "")
	eventually(t, "the remote to fail", func() bool { return len(fetch[admin.Status](edge, "GET /api/status").Concerns) == 1 })
	edge.expect("GET /api/remotes", "", http.StatusOK, `"connected":false`, `"backlog":2`, "connection refused")
	edge.expect("GET /metrics", "", http.StatusOK, `txgate_remote_down{remote="hub"} 1`, `txgate_remote_backlog{remote="hub"} 2`)
	edge.expect("GET /api/queues/sales", "", http.StatusNotFound, "on the remote hub")

	hub.Start() // It has no such queue yet.
	edge.awaitDepth("dead", 2)
	hub.Configure(gatewaytest.Open)
	hub.Restart()
	equal(t, "redriven", fetch[admin.Redriven](edge, "POST /api/queues/dead/redrive").Messages, 2)
	hub.awaitDepth("sales", 2)
}

func TestAThousandQueuesAreListedSortedAndSampled(t *testing.T) {
	eachStore(t, gatewaytest.Open+"limits: {user_queues: 2000}\n", func(t *testing.T, s site) {
		eventually(t, "a first sample", func() bool { return len(fetch[admin.History](s, "GET /api/history").Samples) > 0 })
		s.makeQueues(1000)
		s.fill("q0777", 4, "")
		equal(t, "queues", len(fetch[admin.QueueList](s, "GET /api/queues").Queues), 1001)
		equal(t, "found", fetch[admin.QueueList](s, "GET /api/queues?search=Q077").Total, 10)
		equal(t, "the deepest", fetch[admin.QueueList](s, "GET /api/queues?sort=depth&limit=1").Queues[0].Name, "q0777")
		eventually(t, "the puts to be sampled", func() bool {
			samples := fetch[admin.History](s, "GET /api/history").Samples
			return samples[len(samples)-1].Put == 1004
		})
		if q := s.queue("q0777"); q.PutRate <= 0 || q.Trend[0] != 0 || q.Trend[len(q.Trend)-1] != 5 {
			t.Fatalf("the queue is %+v", q)
		}
	})
}

func (s site) makeQueues(count int) {
	batch := []byte("batch")
	for i := range count {
		batch = fmt.Appendf(batch, "\nput queue=q%04d body=x", i)
	}
	s.command("filler", string(batch))
}
