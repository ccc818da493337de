package transfer_test

import (
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
)

func fullParcel() *transfer.Parcel {
	head := &transfer.Head{
		To: queueside.Destination{Queue: "q", Topic: "t"}, Size: 9, Life: -time.Second, Mortal: true,
		Note: soap.Note{Number: 7, Ordered: true, Volatile: true, Assurance: soap.AssureDelivery},
		Fields: queueside.Message{
			ID: queueside.ID{1}, From: "bob", Props: []queueside.Property{{Name: "a", Value: "\xff"}, {Name: "a"}}, Type: "x/y", Corr: "\x00", ReplyTo: "r",
			Session: "s", End: true, Priority: 9, Delay: time.Second, TTL: time.Hour, Retain: true, QoS: 2, ResponseTopic: "a/b", UTF8: true,
		},
	}
	return &transfer.Parcel{
		Stream: queueside.ID{2}, Serial: 3, Attempt: queueside.ID{4}, Start: transfer.Position{Message: 5, Offset: 6}, Sent: time.UnixMilli(1e12), Awaited: true,
		Pieces: []transfer.Piece{{Data: []byte("end"), Ends: true, More: true}, {Head: head, Data: []byte("start")}},
	}
}

func TestAParcelCarriesEveryField(t *testing.T) {
	want := fullParcel()
	got, err := transfer.DecodeParcel(want.Encode())
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, %v", got, err)
	}
	// A new field of a message must travel, or be listed here.
	own := []string{"Body", "Blob", "Topic", "Committed", "Expires", "Deliveries", "Extra"}
	for field, value := range reflect.ValueOf(got.Pieces[1].Head.Fields).Fields() {
		if value.IsZero() != slices.Contains(own, field.Name) {
			t.Errorf("%s arrived as %v", field.Name, value)
		}
	}
}

func TestAParcelThatDoesNotFitTogetherIsRefused(t *testing.T) {
	for name, spoil := range map[string]func(*transfer.Parcel){
		"no head":          func(p *transfer.Parcel) { p.Start.Offset = 0 },
		"a head within":    func(p *transfer.Parcel) { p.Pieces[0].Head = p.Pieces[1].Head },
		"an empty part":    func(p *transfer.Parcel) { p.Pieces[1].Data = nil },
		"a priority":       func(p *transfer.Parcel) { p.Pieces[1].Head.Fields.Priority = 10 },
		"a negative start": func(p *transfer.Parcel) { p.Start.Message = -1 },
		"too large":        func(p *transfer.Parcel) { p.Pieces[0].Data = make([]byte, 3<<20) },
		"too many": func(p *transfer.Parcel) {
			p.Pieces = append(p.Pieces[:1], slices.Repeat([]transfer.Piece{{Head: &transfer.Head{}, Ends: true}}, 5000)...)
		},
	} {
		p := fullParcel()
		spoil(p)
		if _, err := transfer.DecodeParcel(p.Encode()); err == nil {
			t.Errorf("%s was read", name)
		}
	}
}

func FuzzParcel(f *testing.F) {
	f.Add(fullParcel().Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		first, err := transfer.DecodeParcel(data)
		if err != nil {
			return
		}
		if second, err := transfer.DecodeParcel(first.Encode()); err != nil || !reflect.DeepEqual(first, second) {
			t.Fatalf("%+v came back as %+v, %v", first, second, err)
		}
	})
}

func FuzzElements(f *testing.F) {
	outcome := &transfer.Outcome{Span: transfer.Span{From: 1, To: 9}, Next: transfer.Position{Message: 9, Offset: 2}, Stopped: true}
	outcome.Refuse(transfer.Span{From: 2, To: 4}, queueside.Refuse(queueside.NoSuchQueue, "No <such> queue."))
	ack := transfer.Acknowledgement{MessageID: "urn:a", Fault: soap.Invalid("No."), Outcome: outcome, Path: transfer.Path{{User: "a/%2F", Mailbox: "m"}, {User: "b"}}}
	f.Add(soap.WriteXML(ack.Element()))
	forward := soap.Queuing.New("ForwardMessage")
	header := soap.NewMessage(soap.SOAP12, soap.Addressing10, soap.Endpoint{Address: "urn:to"}, transfer.TransferAction).Element().ChildElements()[0]
	soap.Wrap(soap.Queuing.Add(forward, "TransferHeader"), soap.WriteXML(soap.Lift(header)), "")
	soap.Wrap(soap.Queuing.Add(forward, "ApplicationMessage"), []byte("body"), "")
	f.Add(soap.WriteXML(forward))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := soap.ReadXML(data, "")
		if err != nil {
			return
		}
		if forward, fault := transfer.ReadForward(e); fault == nil {
			if inner, fault := forward.Unwrap(); fault == nil && inner.MessageID == "" {
				t.Fatal("a transfer without a MessageID was read")
			}
		}
		first, fault := transfer.ReadAcknowledgement(e)
		if fault != nil {
			return
		}
		// A forwarder passes on what it has read.
		e, err = soap.ReadXML(soap.WriteXML(first.Element()), "")
		if err != nil {
			t.Skip(err) // Declarations that it adds may exceed a limit.
		}
		second, fault := transfer.ReadAcknowledgement(e)
		if fault != nil || second.Stage != first.Stage || second.MessageID != first.MessageID || (second.Fault == nil) != (first.Fault == nil) ||
			!reflect.DeepEqual(second.Outcome, first.Outcome) || !slices.Equal(second.Path, first.Path) {
			t.Fatalf("%+v came back as %+v, %v", first, second, fault)
		}
		// No name can pass for several, or hide another.
		users := transfer.UsersOf(first.Path.String()+"/device/x", len(first.Path))
		if slices.Reverse(users); !slices.EqualFunc(users, first.Path, func(user string, hop transfer.Hop) bool { return user == hop.User }) {
			t.Fatalf("%q has the users %q", first.Path, users)
		}
	})
}
