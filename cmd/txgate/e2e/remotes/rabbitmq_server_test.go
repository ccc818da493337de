package remotes

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/queueside/remotetest"
	"github.com/txgate/txgate/queueside/servertest"
)

// rabbitMaxMessage is the test server's max_message_size.
const rabbitMaxMessage = 3 << 20

// confirmFrame is the length, class and method of a basic.ack.
const confirmFrame = "\x00\x0d\x00\x3c\x00\x50"

type rabbitMQ struct {
	*broker
	server *servertest.RabbitMQ
}

var sharedRabbitMQ = sync.OnceValues(func() (*rabbitMQ, error) {
	server, err := servertest.StartRabbitMQ(servertest.RabbitMQOptions{
		MQTT:   true,
		Config: []string{fmt.Sprint("max_message_size = ", rabbitMaxMessage), fmt.Sprint("mqtt.max_packet_size_authenticated = ", rabbitMaxMessage)},
		Queues: []servertest.RabbitMQQueue{{Name: "orders"}, {Name: "answers"}},
		Users: []servertest.RabbitMQUser{
			{Name: gatewayUser, Password: password, Write: `^amq\.(default|topic)$`, Read: `^far\.`, TopicWrite: `^\.?far\.`},
			{Name: "txgate", Password: password, Write: `^amq\.(default|topic)$`, Read: `^(orders|answers)$`},
			{Name: "alice", Password: password, Write: `^amq\.default$`},
			{Name: "bob", Password: password, Write: `^amq\.topic$`},
		},
	})
	if err != nil {
		return nil, err
	}
	r := &rabbitMQ{server: server}
	r.broker = &broker{
		scheme: "amqp", consume: r.consumeQueue, send: r.publish, fill: r.fillQueue, listen: r.bind,
		newSmallQueue: func(t *testing.T) string {
			return r.declare(t, amqp.Table{"x-queue-type": "quorum", "x-max-length": 3, "x-overflow": "reject-publish"})
		},
		spoil: func(t *testing.T, queue string) string {
			_, err := r.channel(t).QueueDelete(queue, false, false, false)
			check(t, err)
			return "NO_SUCH_QUEUE"
		},
		Remote: remotetest.Remote{
			Addr: server.Addr, Restart: server.Restart,
			NewQueue: func(t *testing.T) string { return r.declare(t, amqp.Table{"x-queue-type": "quorum"}) },
			// The patterns are the class and method numbers of AMQP frames.
			Steps: []remotetest.Step{
				{Name: "the rehearsal", Way: servertest.ToServer, Pattern: "\x00\x5a\x00\x1e\xce"},
				{Name: "the rehearsal's answer", Way: servertest.ToClient, Pattern: "\x00\x5a\x00\x1f\xce"},
				{Name: "the first message", Way: servertest.ToServer, Pattern: remotetest.FirstBody},
				{Name: "a confirm", Way: servertest.ToClient, Pattern: confirmFrame},
				{Name: "the last message", Way: servertest.ToServer, Pattern: remotetest.LastBody},
			},
		},
	}
	r.complete()
	return r, nil
})

func needRabbitMQ(t *testing.T) *rabbitMQ {
	t.Helper()
	servertest.Need(t, "rabbitmq-server")
	r, err := sharedRabbitMQ()
	check(t, err)
	return r
}

// channel opens a connection as the administrator.
func (r *rabbitMQ) channel(t *testing.T) *amqp.Channel {
	t.Helper()
	conn, err := amqp.Dial(r.server.URL(servertest.Admin, servertest.AdminPassword))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	ch, err := conn.Channel()
	check(t, err)
	return ch
}

func (r *rabbitMQ) declare(t *testing.T, arguments amqp.Table) string {
	t.Helper()
	queue, err := r.channel(t).QueueDeclare(newName(remotetest.QueuePrefix), true, false, false, false, arguments)
	check(t, err)
	return queue.Name
}

// lastingQueues makes quorum queues, and waits until RabbitMQ has written their
// names. It does that late, and if it is killed before, a queue never works again.
func (r *rabbitMQ) lastingQueues(t *testing.T, count int) (queues []string) {
	t.Helper()
	for range count {
		queues = append(queues, r.NewQueue(t))
	}
	files, _ := filepath.Glob(filepath.Join(r.server.Dir, "data", "*", "quorum", "*", "names.dets"))
	for deadline := time.Now().Add(patience); len(files) == 1 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if names, _ := os.ReadFile(files[0]); bytes.Contains(names, []byte("_"+queues[count-1])) {
			return queues
		}
	}
	t.Fatalf("RabbitMQ did not write the names %q to %q", queues, files)
	return nil
}

func (r *rabbitMQ) consumeQueue(t *testing.T, queue string, more func(native) bool) {
	t.Helper()
	ch := r.channel(t)
	defer ch.Close()
	defer time.AfterFunc(patience, func() { ch.Close() }).Stop()
	// What is fetched ahead and not acknowledged goes back to its place.
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	check(t, err)
	for d := range deliveries {
		check(t, d.Ack(false))
		m := native{
			id: d.MessageId, body: string(d.Body), contentType: d.ContentType, corr: d.CorrelationId, replyTo: d.ReplyTo,
			priority: int(d.Priority), persistent: d.DeliveryMode == amqp.Persistent, expires: d.Expiration != "",
			headers: map[string]string{},
		}
		for name, value := range d.Headers {
			m.headers[name] = fmt.Sprint(value)
		}
		if !more(m) {
			return
		}
	}
	t.Fatalf("a message never came to %s", queue)
}

// offer publishes a message, and reports whether the queue took it.
func offer(t *testing.T, ch *amqp.Channel, queue string, m native) bool {
	t.Helper()
	p := amqp.Publishing{
		MessageId: m.id, Body: []byte(m.body), ContentType: m.contentType, CorrelationId: m.corr, ReplyTo: m.replyTo,
		Priority: uint8(m.priority), DeliveryMode: amqp.Persistent, Headers: amqp.Table{},
	}
	for name, value := range m.headers {
		p.Headers[name] = value
	}
	confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, p)
	check(t, err)
	return confirm.Wait()
}

func (r *rabbitMQ) publish(t *testing.T, queue string, messages ...native) {
	t.Helper()
	ch := r.channel(t)
	check(t, ch.Confirm(false))
	for _, m := range messages {
		if !offer(t, ch, queue, m) {
			t.Fatalf("%s rejected a message", queue)
		}
	}
}

func (r *rabbitMQ) fillQueue(t *testing.T, queue string) (sent []string) {
	t.Helper()
	ch := r.channel(t)
	check(t, ch.Confirm(false))
	for offer(t, ch, queue, native{body: "filler"}) {
		sent = append(sent, "filler")
	}
	return sent
}

func (r *rabbitMQ) bind(t *testing.T, topic string) func() string {
	t.Helper()
	queue := r.NewQueue(t)
	check(t, r.channel(t).QueueBind(queue, topic, "amq.topic", false, nil))
	return func() string { return r.next(t, queue).body }
}
