package broker

import (
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/txgate/txgate/configs"
	mqtt "github.com/txgate/txgate/mqttside/broker/mqtttest"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

func TestMochiFaultNoDeadlineBeforeConnect(t *testing.T) {
	r := startRig(t, func(b *Broker) { b.timeouts.connect = 50 * time.Millisecond })
	silent, halfway := mqtt.Dial(t, r.address()), mqtt.Dial(t, r.address())
	_, _ = halfway.Conn.Write(mqtt.Encode(5, mqtt.Hello())[:10]) // It may be too late already.
	silent.Closed()
	halfway.Closed()
}

func TestMochiFaultNoWriteTimeout(t *testing.T) {
	r := startRig(t, func(b *Broker) { b.timeouts.write = 100 * time.Millisecond })
	stuck := r.connect(mqtt.Persistent("stuck"), mqtt.Will("gone", "stuck")).Subscribe(1, "t")
	must(t, stuck.Conn.(*net.TCPConn).SetReadBuffer(4<<10))
	source := r.connect().Subscribe(1, "gone")
	const count = 14
	source.Publish("t", slices.Repeat([]string{strings.Repeat("x", 900<<10)}, count)...)
	source.Gets("stuck")

	sessions, _, err := r.broker.Sessions(t.Context(), Query{Search: "stuck", Limit: 1})
	must(t, err)
	if s := sessions[0]; s.Online || s.InFlight+s.Backlog != count || s.Backlog == 0 {
		t.Errorf("want it offline with %d messages, some never read from the store: %+v", count, s)
	}
}

// failingListener fails once, as a process does that has run out of descriptors.
type failingListener struct {
	net.Listener
	failed bool
}

func (l *failingListener) Accept() (net.Conn, error) {
	if l.failed {
		return l.Listener.Accept()
	}
	l.failed = true
	return nil, syscall.EMFILE
}

func TestMochiFaultListenerStopsAtAnAcceptError(t *testing.T) {
	r := startRig(t, nil)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	go r.broker.accept(&failingListener{Listener: listener}, configs.Listener{})
	mqtt.Connect(t, listener.Addr().String())
}

func TestMochiFaultMessagesExpireAfterADay(t *testing.T) {
	r := startRig(t, nil)
	r.connect(mqtt.Level(4), mqtt.Persistent("c")).Subscribe(1, "t").Leave()
	msg := mqtt.Message("t", "kept")
	msg.Retain = true
	r.connect().PublishAll(msg)
	r.Pass(10 * 365 * 24 * time.Hour)
	r.connect(mqtt.Level(4), mqtt.Persistent("c")).Gets("kept")
	r.connect().Subscribe(1, "t").Gets("kept")
}

func TestEndedSessionsLeaveNothingBehind(t *testing.T) {
	r := startRig(t, nil)
	var clients []*mqtt.Client
	for i, session := range []mqtt.Option{mqtt.ID("clean"), mqtt.Persistent("expiring"), mqtt.Persistent("removed")} {
		c := r.connect(session, mqtt.ReceiveMaximum(3), mqtt.Will("gone", ""))
		c.Subscribe(2, "t", "+/#", "$share/g/t", fmt.Sprint("/proxy/responses/", i)).Subscribe(1, "/proxy/queues/idle")
		c.Send(&packets.Publish{Topic: "$unheard", QoS: 2, PacketID: 9})
		mqtt.Expect[*packets.Pubrec](c)
		clients = append(clients, c)
	}
	source, kept := r.connect(), mqtt.Message("t", strings.Repeat("x", 20<<10))
	kept.Retain, kept.Properties.MessageExpiry = true, new(uint32(3600))
	source.PublishAll(kept)
	// Each is a record of its own, so clearing them takes several pages.
	for range 150 {
		source.Publish("t", "backlog")
	}
	source.Leave()
	for _, c := range clients {
		c.Crash()
	}
	if found, err := r.broker.Remove(t.Context(), "anonymous", "removed"); !found || err != nil {
		t.Fatalf("removing a session: %v, %v", found, err)
	}
	r.Pass(48 * time.Hour)
	for range 10 {
		r.Pass(time.Second)
	}

	if dead := r.Drain(queueside.DeadQueue); len(dead) < 2*151 {
		t.Errorf("two sessions ended unasked with 151 messages each, and left %d dead letters", len(dead))
	}
	r.Pass(time.Second)
	if left := r.Leftovers(queueside.SpaceMQTTSession, queueside.SpaceSubscription, queueside.SpaceReceived, queueside.SpaceRetained,
		queueside.SpaceRun, queueside.SpaceClaim, queueside.SpaceBlob, queueside.SpaceChunk, queueside.SpaceTimer); len(left) > 0 {
		t.Errorf("left in the store: %q", left)
	}
	if queues := r.Leftovers(queueside.SpaceQueue); len(queues) != 1 {
		t.Errorf("want only the dead-letter queue, got %q", queues)
	}
	r.broker.Stop()
	b := r.broker
	if n := len(b.sessions) + len(b.online) + len(b.users) + len(b.index.exact) + len(b.index.wild) + len(b.sockets); n > 0 {
		t.Errorf("left in memory: %+v", b.writerState)
	}
	if c := b.Counters(); c.Connections != 0 || c.Pending != 0 || c.Sessions != 0 || c.Subscriptions != 0 || b.unsent.Load() != 0 || b.unrun.Load() != 0 {
		t.Errorf("still counted: %+v, %d bytes unsent, %d unrun", c, b.unsent.Load(), b.unrun.Load())
	}
}

func TestRedriveFindsTheSessionsSuccessorAndRepublishesAWill(t *testing.T) {
	r := startRig(t, nil)
	const id = "hall/7%"
	r.connect(mqtt.Expiring(id, 60)).Subscribe(1, "t").Leave()
	r.connect().Publish("t", "missed")
	r.connect().Publish("/proxy/queues/full", "fills it")
	r.connect(mqtt.Will("/proxy/queues/full", "last words")).Crash()
	r.Pass(time.Hour)
	letters := r.Drain(queueside.DeadQueue)
	r.Drain("full")
	redrive := func(dryRun bool) (refused []string) {
		r.Run(func(tx *manager.Tx) {
			for _, letter := range letters {
				if r.broker.Redrive(tx, letter.Extra.Origin, &letter, dryRun) != nil {
					refused = append(refused, string(letter.Body))
				}
			}
		})
		return refused
	}
	if refused := redrive(true); !slices.Equal(refused, []string{"missed"}) {
		t.Errorf("with no session, %q were refused", refused)
	}
	c, consumer := r.connect(mqtt.Persistent(id)), r.connect().Subscribe(1, "/proxy/queues/full")
	if refused := append(redrive(true), redrive(false)...); len(refused) > 0 {
		t.Errorf("%q were refused", refused)
	}
	c.Gets("missed")
	consumer.Gets("last words")
}
