package remotes

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

func TestMessageFieldsBecomeNativeHeaders(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		queue, d := b.NewQueue(t), b.start(t).Device("till")
		remotetest.Expect(t, d, "put queue="+queue+" type=text/csv corr=c:7 reply_to=far.answers priority=7 ttl=1h session=s1 end"+
			" p.note=a%0Ab:c%5Cn%20é p.from=mallory\nbinary\x00\xff", "ok state=committed")
		m := b.next(t, queue)
		got := fmt.Sprintf("%q %s %s %s %d %t %t %d", m.body, m.contentType, m.corr, m.replyTo, m.priority, m.persistent, m.expires, len(m.id))
		if want := `"binary\x00\xff" text/csv c:7 far.answers 7 true true 24`; got != want {
			t.Errorf("the fields are %s, want %s", got, want)
		}
		want := map[string]string{"note": "a\nb:c\\n é", "from": "anonymous", "p.from": "mallory", "session": "s1", "end": "true"}
		for name, value := range want {
			if m.headers[name] != value {
				t.Errorf("the header %s is %q, want %q", name, m.headers[name], value)
			}
		}

		remotetest.Expect(t, d, "put queue="+queue, "ok state=committed")
		if m := b.next(t, queue); m.body != "" || m.expires || m.priority != 4 {
			t.Errorf("an empty message arrived as %+v", m)
		}
	})
}

func TestAPropertyCannotInstructTheBroker(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		queue, other, d := b.NewQueue(t), b.NewQueue(t), b.start(t).Device("till")
		remotetest.Expect(t, d, fmt.Sprintf(`{"op":"put","queue":%q,"body":"tea","props":{"CC":%q,"destination":"/queue/%[2]s",
			" destination":"/queue/%[2]s","x\ndestination":"/queue/%[2]s","persistent":"false","expires":"1","content-length":"1"}}`, queue, other), "")
		if m := b.next(t, queue); m.body != "tea" || !m.persistent || m.expires {
			t.Errorf("it arrived as %+v", m)
		}
		b.expectOnly(t, d, other)
	})
}

func TestALargeMessageArrivesWhole(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		body := make([]byte, 2<<20+1)
		rand.NewChaCha8([32]byte{1}).Read(body)
		queue, d := b.NewQueue(t), b.start(t).Device("camera")
		if reply := sendFragments(t, d, "msg=photo", queue, string(body)); !reply.Has("state=committed") {
			t.Fatalf("the last part got %q", reply)
		}
		b.expectOnly(t, d, queue, string(body))
	})
}

func TestPublishesAndMulticastsRunInTheRemotesCommit(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		level, first, second := newName("t"), b.NewQueue(t), b.NewQueue(t)
		topic, next := "far/"+level+"/news", b.listen(t, "far."+level+".news")
		groups := fmt.Sprintf("groups: {all: {queues: [%s, %s], topics: [%s]}}\n", first, second, topic)
		d := remotetest.Start(t, &b.Remote, groups+gatewaytest.Open, `topics: ["far/#"]`).Device("till")
		d.Subscribe(topic)
		for _, tx := range []string{"X", "Y"} {
			remotetest.Expect(t, d, fmt.Sprintf("publish tx=%s begin id=1 topic=%s body=%[1]s1", tx, topic), "ok")
			remotetest.Expect(t, d, fmt.Sprintf("multicast tx=%s id=2 group=all body=%[1]s2", tx), "ok")
			remotetest.Expect(t, d, "publish id=3 topic=far/unheard tx="+tx, "ok")
		}
		d.Expect("backout tx=X", "ok")
		remotetest.Expect(t, d, "commit tx=Y", "ok state=committed count=3")
		// An ordinary publish has no reply to wait for, and so is forwarded.
		d.Publish(topic, "plain")
		for _, want := range []string{"Y1", "Y2", "plain"} {
			if there, here := next(), string(d.Next().Payload()); there != want || here != want {
				t.Errorf("subscribers got %q there and %q here, want %q", there, here, want)
			}
		}
		d.Publish("/proxy/queues/"+first, "plain")
		b.expectOnly(t, d, first, "Y2", "plain")
		b.expectOnly(t, d, second, "Y2")
	})
}

func TestTopicsMapToAmqTopicAsRabbitMQsMQTTPluginMapsThem(t *testing.T) {
	t.Parallel()
	r := needRabbitMQ(t)
	d := r.start(t, `topics: ["far/#", "/far/#"]`).Device("till")
	theirs := gatewaytest.Connect(t, "tcp://"+r.server.MQTTAddr, "theirs", gatewaytest.Login(servertest.Admin, servertest.AdminPassword))
	for topic, key := range map[string]string{"/far/happy/christmas": ".far.happy.christmas", "far/v1.2/été": "far.v1.2.été", "far//gap/": "far..gap."} {
		next := r.listen(t, key)
		theirs.Publish(topic, "by the plugin")
		theirs.Subscribe(topic)
		remotetest.Expect(t, d, "publish topic="+topic+" body=by the gateway", "ok state=committed")
		if first, second := next(), next(); first != "by the plugin" || second != "by the gateway" {
			t.Errorf("the key %s got %q and %q", key, first, second)
		}
		if m := theirs.Next(); string(m.Payload()) != "by the gateway" || m.Qos() != 1 {
			t.Errorf("the plugin's subscriber of %s got %q at QoS %d", topic, m.Payload(), m.Qos())
		}
	}
}

func TestAtActiveMQASessionIsAMessageGroupAndATopicHasNoWildcards(t *testing.T) {
	t.Parallel()
	a := needActiveMQ(t)
	queue, next := a.NewQueue(t), a.listen(t, "far.v1/2.+.#")
	d := a.start(t, `topics: ["far/#"]`).Device("till")
	remotetest.Expect(t, d, fmt.Sprintf("batch\nput queue=%s body=alone\nput queue=%[1]s session=s1 end body=grouped\npublish topic=far/v1.2/*/> body=news", queue), "ok")
	c := a.connect(t)
	c.subscribe("/queue/"+queue, header("selector", "JMSXGroupID = 's1' AND JMSXGroupSeq = -1"))
	if selected, published := string(c.take().Body), next(); selected != "grouped" || published != "news" {
		t.Errorf("the selector found %q, and the topic had %q", selected, published)
	}
}

func TestATransactionOfManyWindowsArrivesInOrder(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		queue, bodies := b.NewQueue(t), numbered("m", 1100)
		d := b.start(t).Device("till")
		put := "\nput queue=" + queue + " body="
		remotetest.Expect(t, d, "batch id=1"+put+strings.Join(bodies, put), "ok state=committed count=1100")
		b.expectOnly(t, d, queue, bodies...)
	})
}
