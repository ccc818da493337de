package systems

import (
	"context"
	"errors"
	"net"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/mqtt"
	"github.com/txgate/txgate/queueside/servertest"
)

// rabbitSite uses quorum queues, the only kind that syncs before it answers.
type rabbitSite struct {
	server *servertest.RabbitMQ
	queues []string
}

func startRabbitMQ() (*peer, error) {
	server, err := servertest.StartRabbitMQ(servertest.RabbitMQOptions{MQTT: true, Config: []string{"log.connection.level = error"}})
	if err != nil {
		return nil, err
	}
	return &peer{server.Server, func(queues []string, _ Spec) (Site, error) {
		s := &rabbitSite{server, queues}
		return s, s.eachQueue(func(c *rabbitClient, queue string) error {
			if _, err := c.QueueDeclare(queue, true, false, false, false, amqp.Table{"x-queue-type": "quorum"}); err != nil {
				return err
			}
			return c.QueueBind(queue, queue, "amq.topic", false, nil)
		})
	}}, nil
}

func (s *rabbitSite) eachQueue(do func(c *rabbitClient, queue string) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), servertest.Patience)
	defer cancel()
	c, err := s.connect(ctx)
	if err != nil {
		return err
	}
	for _, queue := range s.queues {
		if err := do(c, queue); err != nil {
			return err
		}
	}
	return c.conn.Close()
}

func (s *rabbitSite) Close() error {
	return errors.Join(s.eachQueue(func(c *rabbitClient, queue string) error {
		_, err := c.QueueDelete(queue, false, false, false)
		return err
	}), s.server.Pause())
}

// rabbitClient is a connection with one channel.
type rabbitClient struct {
	*amqp.Channel
	conn   *amqp.Connection
	socket corkedConn
}

func (s *rabbitSite) connect(ctx context.Context) (c *rabbitClient, err error) {
	c = new(rabbitClient)
	if c.socket.Conn, err = load.Dial(ctx, s.server.Addr); err != nil {
		return nil, err
	}
	login := &amqp.PlainAuth{Username: servertest.Admin, Password: servertest.AdminPassword}
	if c.conn, err = amqp.Open(&c.socket, amqp.Config{SASL: []amqp.Authentication{login}, Vhost: "/", Locale: "en_US"}); err != nil {
		return nil, err
	}
	c.Channel, err = c.conn.Channel()
	return c, err
}

// transact makes a client that repeats fill and a commit, sent in one write.
func (c *rabbitClient) transact(fill func() error) (load.Client, error) {
	return blocking{close: c.conn.Close, operate: func() error {
		c.socket.cork(true)
		err := fill()
		c.socket.cork(false)
		if err != nil {
			return err
		}
		return c.TxCommit()
	}}, c.Tx()
}

func (c *rabbitClient) put(queue string, body []byte) error {
	return c.Publish("", queue, false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body})
}

func (c *rabbitClient) subscribe(queue string, window int) (<-chan amqp.Delivery, error) {
	if err := c.Qos(window, 0, false); err != nil {
		return nil, err
	}
	return c.Consume(queue, "", false, false, false, false, nil)
}

func (s *rabbitSite) Transactor(ctx context.Context, source *load.Source) (load.Client, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.transact(eachMessage(source, len(s.queues), func(queue int, body []byte) error {
		return c.put(s.queues[queue], body)
	}))
}

func (s *rabbitSite) Mover(ctx context.Context, from, to int) (load.Client, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	deliveries, err := c.subscribe(s.queues[from], moverPrefetch)
	if err != nil {
		return nil, err
	}
	return c.transact(func() error {
		delivery, open := <-deliveries
		if !open {
			return amqp.ErrClosed
		}
		return errors.Join(c.put(s.queues[to], delivery.Body), delivery.Ack(false))
	})
}

func (s *rabbitSite) Publisher(ctx context.Context, source *load.Source, qos byte) (load.Client, error) {
	door := mqtt.Options{URL: "tcp://" + s.server.MQTTAddr, User: servertest.Admin, Password: servertest.AdminPassword}
	return newPublisher(ctx, door, s.queues[0], qos, source)
}

func (s *rabbitSite) Consume(ctx context.Context, queues []int, got func(body []byte)) error {
	return eachAtOnce(ctx, queues, func(ctx context.Context, queue int) error {
		c, err := s.connect(ctx)
		if err != nil {
			return err
		}
		deliveries, err := c.subscribe(s.queues[queue], prefetch)
		if err != nil {
			return err
		}
		for delivery := range deliveries {
			got(delivery.Body)
			if delivery.DeliveryTag%ackEvery == 0 {
				if err := delivery.Ack(true); err != nil {
					return err
				}
			}
		}
		return amqp.ErrClosed
	})
}

// corkedConn gathers writes while corked, and sends them with the first one
// after. Without it the library would make a system call for each message.
type corkedConn struct {
	net.Conn
	mu     sync.Mutex
	corked bool
	held   []byte
}

func (c *corkedConn) cork(corked bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = corked
}

func (c *corkedConn) Write(p []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.held = append(c.held, p...)
	if c.corked {
		return len(p), nil
	}
	_, err := c.Conn.Write(c.held)
	c.held = c.held[:0]
	return len(p), err
}
