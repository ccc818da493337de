package systems

import (
	"context"
	"errors"
	"strconv"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/queueside/activemq/stomp"
	"github.com/txgate/txgate/queueside/servertest"
)

// activeMQSite leaves its queues behind, as STOMP cannot delete one. All that
// stays in them is each consumer's last few messages.
type activeMQSite struct {
	server *servertest.ActiveMQ
	queues []string
}

func startActiveMQ() (*peer, error) {
	server, err := servertest.StartActiveMQ(servertest.ActiveMQOptions{
		Tuned:    true,
		Policies: `<policyEntry queue=">" producerFlowControl="false" expireMessagesPeriod="0" maxPageSize="2000"/>`,
	})
	if err != nil {
		return nil, err
	}
	return &peer{server.Server, func(queues []string, _ Spec) (Site, error) {
		s := &activeMQSite{server: server}
		for _, queue := range queues {
			s.queues = append(s.queues, "/queue/"+queue)
		}
		return s, nil
	}}, nil
}

func (s *activeMQSite) Close() error { return s.server.Pause() }

// stompClient is a connection, and the messages that came while it awaited a receipt.
type stompClient struct {
	*stomp.Conn
	tx        stomp.Header
	serial    int
	delivered []*stomp.Frame
}

func (s *activeMQSite) connect(ctx context.Context) (*stompClient, error) {
	conn, err := stomp.Dial(ctx, stomp.Options{Address: s.server.Addr, User: servertest.Admin, Password: servertest.AdminPassword})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, conn.Close)
	return &stompClient{Conn: conn}, nil
}

func header(name, value string) stomp.Header { return stomp.Header{Name: name, Value: value} }

// read flushes, and then reads one frame. It keeps a message for next.
func (c *stompClient) read() (command string, err error) {
	if err := c.Flush(); err != nil {
		return "", err
	}
	frame, err := c.Read()
	if err != nil {
		return "", err
	}
	if frame.Command == "MESSAGE" {
		c.delivered = append(c.delivered, frame)
	}
	return frame.Command, frame.Err()
}

func (c *stompClient) next() (*stomp.Frame, error) {
	for len(c.delivered) == 0 {
		if _, err := c.read(); err != nil {
			return nil, err
		}
	}
	frame := c.delivered[0]
	c.delivered = c.delivered[1:]
	return frame, nil
}

// request sends a frame and waits for its receipt.
func (c *stompClient) request(command string, headers ...stomp.Header) error {
	c.Write(command, nil, append(headers, header("receipt", "1"))...)
	for {
		if answer, err := c.read(); err != nil || answer == "RECEIPT" {
			return err
		}
	}
}

func (c *stompClient) subscribe(queue, ack string, window int) {
	c.Write("SUBSCRIBE", nil, header("id", "1"), header("destination", queue), header("ack", ack),
		header("activemq.prefetchSize", strconv.Itoa(window)))
}

func (c *stompClient) put(queue string, body []byte) {
	c.Write("SEND", body, c.tx, header("destination", queue), header("persistent", "true"))
}

// transact makes a client that repeats fill in a transaction, with one round trip.
func (c *stompClient) transact(fill func() error) load.Client {
	return blocking{close: func() error { return c.request("DISCONNECT") }, operate: func() error {
		c.serial++
		c.tx = header("transaction", strconv.Itoa(c.serial))
		c.Write("BEGIN", nil, c.tx)
		return errors.Join(fill(), c.request("COMMIT", c.tx))
	}}
}

func (s *activeMQSite) Transactor(ctx context.Context, source *load.Source) (load.Client, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	return c.transact(eachMessage(source, len(s.queues), func(queue int, body []byte) error {
		c.put(s.queues[queue], body)
		return nil
	})), nil
}

func (s *activeMQSite) Mover(ctx context.Context, from, to int) (load.Client, error) {
	c, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	c.subscribe(s.queues[from], "client-individual", moverPrefetch)
	return c.transact(func() error {
		message, err := c.next()
		if err == nil {
			c.Write("ACK", nil, c.tx, header("id", message.Get("ack")))
			c.put(s.queues[to], message.Body)
		}
		return err
	}), nil
}

func (s *activeMQSite) Consume(ctx context.Context, queues []int, got func(body []byte)) error {
	return eachAtOnce(ctx, queues, func(ctx context.Context, queue int) error {
		c, err := s.connect(ctx)
		if err != nil {
			return err
		}
		c.subscribe(s.queues[queue], "client", prefetch)
		for count := 1; ; count++ {
			message, err := c.next()
			if err != nil {
				return err
			}
			got(message.Body)
			if count%ackEvery == 0 {
				c.Write("ACK", nil, header("id", message.Get("ack")))
			}
		}
	})
}
