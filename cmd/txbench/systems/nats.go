package systems

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/mqtt"
	"github.com/txgate/txgate/queueside/servertest"
)

const natsStream = "bench"

// natsSite is one work-queue stream, since an atomic batch cannot span two. Each
// queue is a subject with a durable consumer.
type natsSite struct {
	server *servertest.NATS
	queues []string
}

func startNATS() (*peer, error) {
	server, err := servertest.StartNATS()
	if err != nil {
		return nil, err
	}
	return &peer{server.Server, func(queues []string, spec Spec) (Site, error) {
		if spec.MQTTDoor {
			return openNATSDoor(server, queues[0])
		}
		s := &natsSite{server, queues}
		return s, s.manage(s.create)
	}}, nil
}

func (s *natsSite) connect(ctx context.Context) (jetstream.JetStream, error) {
	conn, err := nats.Connect(s.server.URL(), nats.NoReconnect(), nats.Timeout(servertest.Patience))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, conn.Close)
	return jetstream.New(conn, jetstream.WithDefaultTimeout(servertest.Patience))
}

func (s *natsSite) manage(do func(context.Context, jetstream.JetStream) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), servertest.Patience)
	defer cancel()
	js, err := s.connect(ctx)
	if err != nil {
		return err
	}
	return do(ctx, js)
}

func (s *natsSite) create(ctx context.Context, js jetstream.JetStream) error {
	stream, err := js.CreateStream(ctx, jetstream.StreamConfig{
		Name: natsStream, Subjects: s.queues, Retention: jetstream.WorkQueuePolicy, AllowAtomicPublish: true,
	})
	if err != nil {
		return err
	}
	for _, queue := range s.queues {
		config := jetstream.ConsumerConfig{Durable: queue, FilterSubject: queue, MaxAckPending: 2 * prefetch}
		if _, err := stream.CreateConsumer(ctx, config); err != nil {
			return err
		}
	}
	return nil
}

func (s *natsSite) Close() error {
	return errors.Join(s.manage(func(ctx context.Context, js jetstream.JetStream) error {
		return js.DeleteStream(ctx, natsStream)
	}), s.server.Pause())
}

func (s *natsSite) Transactor(ctx context.Context, source *load.Source) (load.Client, error) {
	js, err := s.connect(ctx)
	if err != nil {
		return nil, err
	}
	conn, message, batches := js.Conn(), nats.NewMsg(""), 0
	return blocking{close: func() error { conn.Close(); return nil }, operate: func() error {
		batches++
		clear(message.Header)
		message.Header.Set("Nats-Batch-Id", fmt.Sprint(source.ID, "-", batches))
		for sequence := 1; ; sequence++ {
			message.Header.Set("Nats-Batch-Sequence", strconv.Itoa(sequence))
			message.Subject = s.queues[source.Queue(len(s.queues))]
			message.Data = source.AppendBody(message.Data[:0])
			if sequence == TransactionSize {
				return commitNATSBatch(ctx, conn, message)
			}
			if err := conn.PublishMsg(message); err != nil {
				return err
			}
		}
	}}, nil
}

func commitNATSBatch(ctx context.Context, conn *nats.Conn, last *nats.Msg) error {
	last.Header.Set("Nats-Batch-Commit", "1")
	answer, err := conn.RequestMsgWithContext(ctx, last)
	if err != nil {
		return err
	}
	var ack struct{ Count int }
	if json.Unmarshal(answer.Data, &ack) != nil || ack.Count != TransactionSize {
		return fmt.Errorf("NATS answered a batch with %s", answer.Data)
	}
	return nil
}

func (s *natsSite) Consume(ctx context.Context, queues []int, got func(body []byte)) error {
	return eachAtOnce(ctx, queues, func(ctx context.Context, queue int) error {
		js, err := s.connect(ctx)
		if err != nil {
			return err
		}
		consumer, err := js.Consumer(ctx, natsStream, s.queues[queue])
		if err != nil {
			return err
		}
		messages, err := consumer.Messages(jetstream.PullMaxMessages(prefetch))
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, messages.Stop)
		for err == nil {
			var message jetstream.Msg
			if message, err = messages.Next(); err == nil {
				got(message.Data())
				err = message.Ack()
			}
		}
		return err
	})
}

func (s *natsSite) WaitEmpty(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, servertest.Patience)
	defer cancel()
	js, err := s.connect(ctx)
	if err != nil {
		return err
	}
	for {
		stream, err := js.Stream(ctx, natsStream)
		if err != nil || stream.CachedInfo().State.Msgs == 0 {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// natsDoor is a queue as the MQTT door of NATS has one: a persistent session,
// for which it stores each QoS 1 publish. Only one consumer can resume that.
type natsDoor struct {
	natsSite
	session mqtt.Options
	taken   chan struct{}
}

func openNATSDoor(server *servertest.NATS, queue string) (Site, error) {
	d := &natsDoor{natsSite{server, []string{queue}}, mqtt.Options{URL: "tcp://" + server.MQTTAddr, Session: queue}, make(chan struct{}, 1)}
	ctx, cancel := context.WithTimeout(context.Background(), servertest.Patience)
	defer cancel()
	conn, err := mqtt.Dial(ctx, d.session)
	if err != nil {
		return nil, err
	}
	return d, errors.Join(conn.Subscribe(queue), conn.Close())
}

func (d *natsDoor) Publisher(ctx context.Context, source *load.Source, qos byte) (load.Client, error) {
	return newPublisher(ctx, mqtt.Options{URL: d.session.URL}, d.queues[0], qos, source)
}

func (d *natsDoor) Consume(ctx context.Context, _ []int, got func(body []byte)) error {
	select {
	case d.taken <- struct{}{}:
		return consumeMQTT(ctx, d.session, nil, got)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (d *natsDoor) Close() error {
	return errors.Join(d.manage(func(ctx context.Context, js jetstream.JetStream) error {
		stream, err := js.Stream(ctx, "$MQTT_msgs")
		if err != nil {
			return err
		}
		return stream.Purge(ctx)
	}), d.server.Pause())
}
