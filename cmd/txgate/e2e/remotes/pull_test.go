package remotes

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

func pulling(source, target string) string {
	return fmt.Sprintf("pull: {queues: {%s: %s}}", source, target)
}

func identified(bodies []string) (messages []native) {
	for _, body := range bodies {
		messages = append(messages, native{id: fmt.Sprintf("%.9s", body), body: body})
	}
	return messages
}

func takeAll(d *gatewaytest.Device, queue string, count int) (bodies []string) {
	for range count {
		bodies = append(bodies, d.Take(queue).Body())
	}
	return bodies
}

func TestPullBringsAMessageWithItsFields(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		source := b.NewQueue(t)
		d := b.start(t, pulling(source, "inbox")).Device("till")
		b.send(t, source, native{
			body: "binary\x00\xff", contentType: "text/csv", corr: "c7", replyTo: "far.answers", priority: 7,
			headers: map[string]string{"colour": "red", "from": "mallory"},
		})
		got := d.Take("inbox")
		if !got.Has("type=text/csv corr=c7 reply_to=far.answers priority=7 p.colour=red from=remote:far") || got.Body() != "binary\x00\xff" {
			t.Errorf("it arrived as %q", got)
		}

		remotetest.Expect(t, d, "put queue="+source+" session=s end p.CC=a p.destination=b p.session=c body=round trip", "ok state=committed")
		if got := d.Take("inbox"); !got.Has("session=s end=true p.CC=a p.destination=b p.session=c") {
			t.Errorf("it came back as %q", got)
		}
	})
}

func TestPullDoublesNothingWhenItsAcknowledgementsAreLost(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		gatewaytest.EachStore(t, func(t *testing.T, store string) {
			source, bodies := b.NewQueue(t), numbered("m", 30)
			g := remotetest.Start(t, &b.Remote, store+gatewaytest.Open, pulling(source, "inbox"))
			d := g.Device("till")
			b.send(t, source, identified(bodies[:1])...)
			got := takeAll(d, "inbox", 1)

			g.Proxy.Stall(servertest.ToServer)
			b.send(t, source, identified(bodies[1:20])...)
			got = append(got, takeAll(d, "inbox", 10)...)
			g.Kill()
			g.Proxy.Cut()
			g.Proxy.Restore()
			g.Start()
			b.send(t, source, identified(bodies[20:])...)
			if got = append(got, takeAll(g.Device("till"), "inbox", 19)...); !slices.Equal(got, bodies) {
				t.Errorf("pulled %q", got)
			}
		})
	})
}

func TestPullLeavesMessagesAtTheRemoteWhileTheLocalQueueIsFull(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		source, bodies := b.NewQueue(t), numbered("m", 12)
		b.send(t, source, identified(append([]string{strings.Repeat("x", 2000)}, bodies...))...)
		g := remotetest.Start(t, &b.Remote, gatewaytest.Anyone+"queues: {inbox: {max_depth: 4, max_bytes: 1KiB}}", pulling(source, "inbox"))
		g.WaitLog("wait at the remote for room in inbox")
		d := g.Device("till")
		if got := takeAll(d, "inbox", len(bodies)); !slices.Equal(got, bodies) {
			t.Errorf("pulled %q", got)
		}
		if dead := d.Take("dead"); len(dead.Body()) != 2000 || !strings.Contains(dead.Line(), "TOO_LARGE") {
			t.Errorf("what could never fit became %.200q", dead)
		}
	})
}

func TestAProducerOfTheRemoteRunsCommandsThroughAPulledQueue(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		source, replies, orders := b.NewQueue(t), b.NewQueue(t), b.NewQueue(t)
		config := gatewaytest.Anyone + "  legacy: {put: ['far.*', near]}\nqueues: {commands: {commands: true}, near: {}}"
		g := remotetest.Start(t, &b.Remote, config, fmt.Sprintf("pull: {user: legacy, queues: {%s: commands}}", source))
		ask := func(corr, command, want string) {
			t.Helper()
			b.send(t, source, native{body: command, corr: corr, replyTo: replies})
			reply := b.next(t, replies)
			if gatewaytest.Reply(reply.body).Has("state=pending") {
				reply = b.next(t, replies)
			}
			if reply.corr != corr || !gatewaytest.Reply(reply.body).Has(want) {
				t.Fatalf("%q got %q with the corr %s, want %s", command, reply.body, reply.corr, want)
			}
		}
		ask("1", "multicast tx=X begin id=1 queues=near,"+orders+" body=tea", "ok state=open")
		ask("2", "publish tx=X id=2 topic=news body=lost", "error code=SECURITY_ERROR_PUBLISH_NOT_ALLOWED")
		ask("3", "commit tx=X count=1", "ok state=committed")
		d := g.Device("till")
		b.expectOnly(t, d, orders, "tea")
		if got := d.Take("near"); !got.Has("from=legacy") || got.Body() != "tea" {
			t.Errorf("the local queue got %q", got)
		}
	})
}
