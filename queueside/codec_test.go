package queueside

import (
	"reflect"
	"testing"
)

func fullMessage() Message {
	return Message{
		ID: NewID(), From: "bob", Body: []byte("body"), Props: []Property{{"a", "1"}, {"b", ""}},
		Type: "t", Corr: "c", ReplyTo: "r", Session: "s", End: true, Priority: 9, Delay: 1, TTL: 2,
		Topic: "a/b", Retain: true, QoS: 2, ResponseTopic: "x", UTF8: true, Committed: 3, Expires: 4, Deliveries: 5,
		Extra: &Extra{Origin: "o", Reason: "r", DeadLetter: "d", To: "t", More: true, Verdict: "v", MQTT: []byte{1}, SOAP: []byte{2}},
	}
}

func TestMessageKeepsEveryField(t *testing.T) {
	inline, large := fullMessage(), fullMessage()
	large.Body, large.Blob = nil, Blob{ID: NewID(), Size: 1 << 33}
	for _, want := range []Message{inline, large, {Body: []byte{}}} {
		var e Encoder
		e.Message(&want)
		var got Message
		d := NewDecoder(e)
		if d.Message(&got); d.Err() != nil || d.More() || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v (%v), want %+v", got, d.Err(), want)
		}
		for cut := range len(e) {
			d := NewDecoder(e[:cut])
			if d.Message(&got); d.Err() == nil {
				t.Errorf("the first %d of %d bytes decoded", cut, len(e))
			}
		}
	}
}

func FuzzDecodeMessage(f *testing.F) {
	var seed Encoder
	full := fullMessage()
	seed.Message(&full)
	f.Add([]byte(seed))
	f.Fuzz(func(t *testing.T, value []byte) {
		var msg Message
		NewDecoder(value).Message(&msg)
		if len(msg.Props) > len(value) || len(msg.Body) > len(value) {
			t.Errorf("%d bytes made %d properties and a body of %d", len(value), len(msg.Props), len(msg.Body))
		}
	})
}
