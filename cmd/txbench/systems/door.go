package systems

import (
	"context"

	"github.com/txgate/txgate/cmd/txbench/load"
	"github.com/txgate/txgate/cmd/txbench/mqtt"
)

// publisher sends plain publishes through any system's MQTT door.
type publisher struct {
	*mqtt.Conn
	source *load.Source
	topic  string
	qos    byte
	body   []byte
}

func newPublisher(ctx context.Context, door mqtt.Options, topic string, qos byte, source *load.Source) (load.Client, error) {
	conn, err := mqtt.Dial(ctx, door)
	return &publisher{Conn: conn, source: source, topic: topic, qos: qos}, err
}

func (p *publisher) Send() error {
	p.body = p.source.AppendBody(p.body[:0])
	p.Publish(p.topic, p.qos, p.body)
	return nil
}

func (p *publisher) Await() error {
	_, err := p.Next()
	return err
}

// consumeMQTT receives from the filters, or else from what the session has.
func consumeMQTT(ctx context.Context, door mqtt.Options, filters []string, got func(body []byte)) error {
	door.Bulk = true
	conn, err := mqtt.Dial(ctx, door)
	if err == nil && len(filters) > 0 {
		err = conn.Subscribe(filters...)
	}
	for err == nil {
		var message mqtt.Event
		if message, err = conn.Message(); err == nil {
			got(message.Payload)
		}
	}
	return err
}
