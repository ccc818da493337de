package transfer_test

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

// The suite that every kind of remote passes.
func TestCutsAndKillsDuringACommit(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"direct", "forward"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			hub, queues := gatewaytest.Start(t, gatewaytest.Open), 0
			remote := &remotetest.Remote{
				Addr: hub.HTTP, URL: func(addr string) string { return "http://" + addr + "/soap" }, Atomic: true,
				Steps: []remotetest.Step{
					{Name: "the outcome", Way: servertest.ToClient, Pattern: "nq:Outcome"},
					{Name: "a transfer's end", Way: servertest.ToServer, Pattern: "</nq:TransferMessage>"},
				},
				NewQueue: func(*testing.T) string { queues++; return fmt.Sprint(remotetest.QueuePrefix, queues) },
				TakeThrough: func(t *testing.T, queue, last string) (all []remotetest.Message) {
					d := hub.Device("back")
					defer d.Close()
					for len(all) == 0 || all[len(all)-1].Body != last {
						got := d.Take(queue)
						all = append(all, remotetest.Message{ID: got.Field("message_id"), Body: got.Body()})
					}
					return all
				},
				Restart: hub.Process.Restart,
			}
			remotetest.Cuts(t, remote, remotetest.Setup{Mode: mode})
			remotetest.Kills(t, remote, remotetest.Setup{Mode: mode})
		})
	}
}

func TestRetriesBackOff(t *testing.T) {
	t.Parallel()
	tries := make(chan time.Time, 1000)
	busy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		tries <- time.Now()
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	defer busy.Close()
	edge := gatewaytest.Start(t, gatewaytest.Open+fmt.Sprintf("remotes: {hub: {url: %q, queues: [hub.*], mode: forward}}", busy.URL+"/soap"))
	commit(edge.Device("till"), "put queue=hub.orders body=waits")
	eventually(t, "seven tries", func() bool { return len(tries) >= 7 })
	for range 5 {
		<-tries
	}
	// The pauses double from 20 ms, less a fifth at most.
	if sixth, seventh := <-tries, <-tries; seventh.Sub(sixth) < 500*time.Millisecond {
		t.Errorf("the seventh try came %v after the sixth", seventh.Sub(sixth))
	}
}

func TestEachIsKilledInTurn(t *testing.T) {
	t.Parallel()
	gatewaytest.EachStore(t, func(t *testing.T, store string) {
		t.Parallel()
		c := startChain(t, true, store, "")
		random := rand.New(rand.NewPCG(8, 1))
		bob, sent := c.edge.as("bob"), 0
		body := func(tx, i int) string {
			// Some transactions span parcels, so that faults fall inside them.
			return fmt.Sprint(tx, ".", i) + strings.Repeat("-", map[bool]int{true: 30 << 10}[tx%8 == 3])
		}
		send := func(count int) {
			for ; count > 0; count, sent = count-1, sent+1 {
				commit(bob, fmt.Sprintf("batch id=%d\nput queue=hub.a body=%s\nput queue=hub.b body=%s\nput queue=hub.a body=%s", sent, body(sent, 0), body(sent, 1), body(sent, 2)))
			}
		}
		moments := []struct {
			way     servertest.Direction
			pattern string
		}{{servertest.ToServer, "</nq:ForwardMessage>"}, {servertest.ToClient, "Forward"}, {servertest.ToClient, "nq:Outcome"}}
		victims := []*node{c.edge, c.relay, c.hub}
		for round := range len(victims) * len(moments) {
			victim, moment := victims[round%len(victims)], moments[round/len(victims)]
			link := c.hub.link
			if victim == c.edge || victim == c.relay && random.IntN(2) == 0 {
				link = c.relay.link
			}
			c.edge.awaitLoad(load{})
			cut := link.CutAfter(moment.way, moment.pattern)
			send(4)
			await(t, "the cut at "+moment.pattern, cut)
			link.Down()
			victim.Kill()
			if victim != c.edge {
				send(2)
			}
			if victim.Start(); victim == c.edge {
				bob = c.edge.as("bob")
			}
			send(2)
			link.Restore()
		}
		c.edge.awaitLoad(load{})
		c.relay.awaitLoad(load{})
		var a, b []string
		for tx := range sent {
			a, b = append(a, body(tx, 0), body(tx, 2)), append(b, body(tx, 1))
		}
		back := c.hub.Device("back")
		expectOnly(t, back, "hub.a", a...)
		expectOnly(t, back, "hub.b", b...)
		for _, n := range victims {
			expectOnly(t, n.Device("last"), "dead")
		}
	})
}

// The link breaks far more often than the transaction could cross it in one go.
func TestALargeTransactionResumes(t *testing.T) {
	eachWay(t, func(t *testing.T, relayed bool) {
		c := startChain(t, relayed, "", "")
		bob, back := c.devices(t)
		const parts, many = 6, 3000
		part, sum := make([]byte, 256<<10), sha256.New()
		bob.Expect("put tx=L begin id=first queue=hub.large body=first", "ok")
		for i := 1; i <= parts; i++ {
			rand.NewChaCha8([32]byte{byte(i)}).Read(part)
			sum.Write(part)
			bob.Expect(fmt.Sprintf("fragment tx=L msg=m part=%d last=%t %s\n%s", i, i == parts, map[bool]string{true: "queue=hub.large p.k=v"}[i == 1], part), "ok")
		}
		var names []string
		for i := range many / 100 {
			names = append(names, fmt.Sprint("hub.many", i))
		}
		for i := range 100 {
			bob.Expect(fmt.Sprintf("multicast tx=L id=%d queues=%s body=%[1]d", i, strings.Join(names, ",")), "ok")
		}
		c.hub.link.Delay(20 * time.Millisecond)
		cut := c.hub.link.CutAfter(servertest.ToServer, "</nq:ApplicationMessage>")
		commit(bob, "commit tx=L")
		for _, victim := range []*node{nil, c.hub, nil, c.edge} {
			await(t, "a cut", cut)
			c.hub.link.Stall(servertest.ToServer)
			expectOnly(t, back, "hub.large")
			if victim != nil {
				victim.Restart()
				back = c.hub.Device("back")
			}
			c.hub.link.Restore()
			c.hub.link.Delay(20 * time.Millisecond)
			cut = c.hub.link.CutAfter(servertest.ToServer, "</nq:ApplicationMessage>")
		}
		c.hub.link.Restore()
		expect(t, back, "hub.large", "first", "ok")
		var last struct{ Depth int }
		if c.hub.api("GET", "/queues/"+names[len(names)-1], "", &last); last.Depth != 100 {
			t.Fatalf("the first message was there with %d of the last queue's 100", last.Depth)
		}
		got, whole := back.Expect("get tx=G begin id=1 queue=hub.large", fmt.Sprintf("ok p.k=v size=%d from=%s", parts*len(part), c.from)), sha256.New()
		for offset, piece := 0, got; offset < parts*len(part); piece = back.Ask(fmt.Sprintf("read tx=G message_id=%s offset=%d", got.Field("message_id"), offset)) {
			if !piece.OK() {
				t.Fatal(piece)
			}
			io.WriteString(whole, piece.Body())
			offset += len(piece.Body())
		}
		if !bytes.Equal(whole.Sum(nil), sum.Sum(nil)) {
			t.Error("the large body arrived altered")
		}
		commit(back, "commit tx=G")
		c.edge.awaitLoad(load{})
		expectOnly(t, back, "hub.large")
	})
}

// An edge that is put back to an older state must not have its new messages taken
// for repeats, and a hub that has forgotten the sequence must not take one twice.
func TestEitherSideMayForget(t *testing.T) {
	t.Parallel()
	c := startChain(t, false, "", "")
	send := func(body string) {
		commit(c.edge.as("bob"), "put queue=hub.orders body="+body)
		c.edge.awaitLoad(load{})
	}
	send("before")
	c.edge.Stop()
	backup := t.TempDir()
	if err := os.CopyFS(backup, os.DirFS(c.edge.Data)); err != nil {
		t.Fatal(err)
	}
	c.edge.Start()
	send("between")
	c.edge.Stop()
	c.edge.start(edgeConfig(c.hub, "mode: forward") + fmt.Sprintf("data: %q\n", backup))
	send("restored")

	c.hub.Stop()
	c.hub.start(hubConfig + "soap: {idle_timeout: 1s}\n")
	c.hub.link.Delay(100 * time.Millisecond)
	cut := c.hub.link.CutBefore(servertest.ToClient, "nq:Outcome")
	commit(c.edge.as("bob"), "put queue=hub.orders body=doubt")
	await(t, "the cut", cut)
	c.edge.Kill()
	back := c.hub.Device("back")
	commit(back, "put queue=hub.clock delay=1500ms body=idle")
	back.Take("hub.clock")
	created := c.hub.link.CutAfter(servertest.ToClient, "UnknownSequence")
	c.edge.Start()
	await(t, "the unknown sequence", created)
	send("after")
	expectOnly(t, back, "hub.orders", "before", "between", "restored", "doubt", "after")
}
