package remotes

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

type activeMQ struct {
	*broker
	server *servertest.ActiveMQ
}

var sharedActiveMQ = sync.OnceValues(func() (*activeMQ, error) {
	server, err := servertest.StartActiveMQ(servertest.ActiveMQOptions{
		Users: []servertest.ActiveMQUser{
			{Name: gatewayUser, Password: password, Queues: []string{"far.>", "txgate.tokens.gateway.>"}, Topics: []string{"far.>"}},
			{Name: "txgate", Password: password, Queues: []string{"orders", "answers", "txgate.tokens.txgate.>"}, Topics: []string{"sensors.>"}},
			{Name: "alice", Password: password, Queues: []string{"far.>", "txgate.tokens.alice.>"}},
			{Name: "bob", Password: password, Queues: []string{"txgate.tokens.bob.>"}, Topics: []string{"far.>"}},
			{Name: "tokenless", Password: password, Queues: []string{"far.>"}},
		},
		Policies: `<policyEntry queue="far.small.>" producerFlowControl="true" memoryLimit="64kb">
			<pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>
			<policyEntry queue="far.failing.>" producerFlowControl="true" memoryLimit="64kb" sendFailIfNoSpace="true">
			<pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy></policyEntry>`,
		// The broker then commits what is left of a transaction after a failed SEND.
		Attributes: `rollbackOnlyOnAsyncException="false"`,
	})
	if err != nil {
		return nil, err
	}
	a := &activeMQ{server: server}
	a.broker = &broker{
		scheme: "stomp", consume: a.consumeQueue, send: a.sendAll, fill: a.fillQueue, listen: a.subscribeTopic,
		newSmallQueue: func(*testing.T) string { return newName("far.small.") },
		spoil: func(t *testing.T, queue string) string {
			a.fillQueue(t, queue)
			return "QUEUE_FULL"
		},
		Remote: remotetest.Remote{
			Addr: server.Addr, Restart: server.Restart, Atomic: true,
			NewQueue: func(*testing.T) string { return newName(remotetest.QueuePrefix) },
			Steps: []remotetest.Step{
				{Name: "the rehearsal", Way: servertest.ToServer, Pattern: "ABORT\n"},
				{Name: "the first message", Way: servertest.ToServer, Pattern: remotetest.FirstBody},
				{Name: "the token's ACK", Way: servertest.ToServer, Pattern: "ACK\n"},
				{Name: "the echo", Way: servertest.ToClient, Pattern: "\n\necho "},
				{Name: "the COMMIT", Way: servertest.ToServer, Pattern: "COMMIT\n"},
			},
		},
	}
	a.complete()
	return a, nil
})

func needActiveMQ(t *testing.T) *activeMQ {
	t.Helper()
	servertest.Need(t, "activemq")
	a, err := sharedActiveMQ()
	check(t, err)
	return a
}

// stompClient is a connection as the administrator.
type stompClient struct {
	*stomp.Conn
	t     *testing.T
	inbox []*stomp.Frame
}

func (a *activeMQ) connect(t *testing.T) *stompClient {
	t.Helper()
	conn, err := stomp.Dial(context.Background(), stomp.Options{Address: a.Addr, User: servertest.Admin, Password: servertest.AdminPassword})
	check(t, err)
	t.Cleanup(conn.Close)
	time.AfterFunc(patience, conn.Close)
	return &stompClient{Conn: conn, t: t}
}

func header(name, value string) stomp.Header { return stomp.Header{Name: name, Value: value} }

// read reads one frame, and keeps it if it is a message.
func (c *stompClient) read() *stomp.Frame {
	c.t.Helper()
	f, err := c.Read()
	check(c.t, err)
	check(c.t, f.Err())
	if f.Command == "MESSAGE" {
		c.inbox = append(c.inbox, f)
	}
	return f
}

func (c *stompClient) request(command string, body []byte, headers ...stomp.Header) {
	c.t.Helper()
	c.Write(command, body, append(headers, header("receipt", "1"))...)
	check(c.t, c.Flush())
	for c.read().Command != "RECEIPT" {
	}
}

func (c *stompClient) subscribe(destination string, headers ...stomp.Header) {
	c.t.Helper()
	c.request("SUBSCRIBE", nil, append(headers, header("id", "1"), header("destination", destination), header("ack", "client-individual"))...)
}

func (c *stompClient) take() *stomp.Frame {
	c.t.Helper()
	for len(c.inbox) == 0 {
		c.read()
	}
	f := c.inbox[0]
	c.inbox = c.inbox[1:]
	c.Write("ACK", nil, header("id", f.Get("ack")))
	check(c.t, c.Flush())
	return f
}

func (a *activeMQ) consumeQueue(t *testing.T, queue string, more func(native) bool) {
	t.Helper()
	c := a.connect(t)
	defer c.Close()
	c.subscribe("/queue/" + queue)
	for {
		f := c.take()
		m := native{
			id: f.Get("message_id"), body: string(f.Body), contentType: f.Get("content-type"), corr: f.Get("correlation-id"),
			replyTo: strings.TrimPrefix(f.Get("reply-to"), "/queue/"), persistent: f.Get("persistent") == "true",
			expires: f.Get("expires") != "0", headers: map[string]string{},
		}
		m.priority, _ = strconv.Atoi(f.Get("priority"))
		for _, h := range f.Headers {
			m.headers[h.Name] = h.Value
		}
		if !more(m) {
			c.request("UNSUBSCRIBE", nil, header("id", "1"))
			return
		}
	}
}

func (a *activeMQ) sendAll(t *testing.T, queue string, messages ...native) {
	t.Helper()
	c := a.connect(t)
	for _, m := range messages {
		headers := []stomp.Header{header("destination", "/queue/"+queue), header("persistent", "true")}
		add := func(name, value string, set bool) {
			if set {
				headers = append(headers, header(name, value))
			}
		}
		add("content-type", m.contentType, m.contentType != "")
		add("correlation-id", m.corr, m.corr != "")
		add("reply-to", "/queue/"+m.replyTo, m.replyTo != "")
		add("priority", strconv.Itoa(m.priority), m.priority > 0)
		for name, value := range m.headers {
			add(name, value, true)
		}
		c.request("SEND", []byte(m.body), headers...)
	}
}

// fillQueue sends one message that takes all of a small queue's memory.
func (a *activeMQ) fillQueue(t *testing.T, queue string) []string {
	t.Helper()
	filler := strings.Repeat("f", 100<<10)
	a.sendAll(t, queue, native{body: filler})
	return []string{filler}
}

func (a *activeMQ) subscribeTopic(t *testing.T, topic string) func() string {
	t.Helper()
	c := a.connect(t)
	c.subscribe("/topic/" + topic)
	return func() string { return string(c.take().Body) }
}
