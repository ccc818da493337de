package transfer_test

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	door "github.com/txgate/txgate/gateway/soap"
	receiving "github.com/txgate/txgate/gateway/soap/transfer"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/forward"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/manager/managertest"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
)

const (
	nq      = soap.Queuing
	address = "http://localhost/soap"
	config  = `
queues: {q: {}, copy: {topics: ["#"]}}
users: {anonymous: {put: [q, missing], publish: ["#"]}}
`
)

// hub is a receiver whose clock the test moves.
type hub struct {
	*managertest.Rig
	door *door.Door
}

func startHub(t testing.TB) *hub {
	h, log := &hub{}, slog.New(slog.DiscardHandler)
	h.Rig = managertest.Start(t, config, func(r *managertest.Rig) {
		authority, err := access.New(r.Config)
		if err != nil {
			t.Fatal(err)
		}
		g := gateway.New(r.Config, authority, r.Manager, log)
		if h.door, err = door.New(g); err != nil {
			t.Fatal(err)
		}
		receiving.Serve(g, h.door, transfer.NewStation(r.Manager, r.Config, log, forward.New(forward.Options{Manager: r.Manager, Log: log})))
	})
	return h
}

// forward brings a Transfer as the last forwarder would.
func (h *hub) forward(inner *soap.Envelope, payload []byte, contentType string) *httptest.ResponseRecorder {
	outer := soap.NewMessage(soap.SOAP12, soap.Addressing10, soap.Endpoint{Address: address}, transfer.ForwardAction)
	outer.Body = nq.New("ForwardMessage")
	soap.Wrap(nq.Add(outer.Body, "TransferHeader"), soap.WriteXML(soap.Lift(inner.Element().ChildElements()[0])), "")
	soap.Wrap(nq.Add(outer.Body, "ApplicationMessage"), payload, contentType)
	request, response := httptest.NewRequest(http.MethodPost, address, strings.NewReader(string(outer.Bytes()))), httptest.NewRecorder()
	request.Header.Set("Content-Type", outer.ContentType())
	h.door.ServeHTTP(response, request)
	return response
}

func newTransfer() *soap.Envelope {
	return soap.NewMessage(soap.SOAP12, soap.Addressing10, soap.Endpoint{Address: address}, transfer.TransferAction)
}

func (h *hub) forwardParcel(parcel []byte) *httptest.ResponseRecorder {
	inner := newTransfer()
	inner.Headers = append(inner.Headers, nq.New("Parcel"))
	return h.forward(inner, parcel, transfer.ParcelType)
}

// expectNothingLeft lets every record's time run out.
func (h *hub) expectNothingLeft(t *testing.T) {
	t.Helper()
	for range 2 {
		h.Pass(401 * 24 * time.Hour)
	}
	left := h.Leftovers(queueside.SpaceTransfer, queueside.SpaceTransaction, queueside.SpaceStep, queueside.SpaceClaim, queueside.SpaceChunk, queueside.SpaceBlob)
	left = slices.DeleteFunc(left, func(place string) bool {
		return strings.Contains(place, `"identity"`) || strings.Contains(place, `"counter"`)
	})
	if len(left) > 0 {
		t.Errorf("left over: %q", left)
	}
}

type message struct {
	queue, body string
	more        bool
}

// cut makes a parcel of so many bytes from a position.
func cut(messages []message, at transfer.Position, room int) (pieces []transfer.Piece, end transfer.Position) {
	for ; room > 0 && int(at.Message) < len(messages); room-- {
		m := messages[at.Message]
		rest := m.body[at.Offset:]
		piece := transfer.Piece{Data: []byte(rest[:min(room, len(rest))]), Ends: room >= len(rest), More: m.more}
		if at.Offset == 0 {
			piece.Head = &transfer.Head{To: queueside.Destination{Queue: m.queue}, Size: int64(len(m.body)), Fields: queueside.Message{From: "bob"}}
		}
		pieces, at, room = append(pieces, piece), piece.After(at), room-len(piece.Data)
	}
	return pieces, at
}

// Parcels are repeated, cut anew from earlier places, and late; the hub restarts;
// and some attempts are never finished.
func TestAnyCuttingGivesWholeTransactionsOnce(t *testing.T) {
	h, random, stream := startHub(t), rand.New(rand.NewPCG(8, 2)), queueside.NewID()
	var history [][]byte
	for serial := range uint64(40) {
		var messages []message
		var bodies [][]string // those that the end of each message commits
		for tx := range 1 + random.IntN(5) {
			count, refused, group := 1+random.IntN(4), false, []string(nil)
			for i := range count {
				m := message{"q", fmt.Sprint(serial, ".", tx, ".", i, strings.Repeat("x", random.IntN(40))), i < count-1}
				if random.IntN(12) == 0 {
					m.queue, refused = "missing", true
				}
				messages, group, bodies = append(messages, m), append(group, m.body), append(bodies, nil)
			}
			if !refused {
				bodies[len(bodies)-1] = group
			}
		}
		parcel, reached := transfer.Parcel{Stream: stream, Serial: serial, Attempt: queueside.NewID(), Awaited: true}, transfer.Position{}
		var got []string
		for int(reached.Message) < len(messages) && random.IntN(40) > 0 {
			if parcel.Start = reached; random.IntN(3) == 0 {
				_, parcel.Start = cut(messages, transfer.Position{}, random.IntN(200))
				if reached.Before(parcel.Start) {
					parcel.Start = reached
				}
			}
			var end transfer.Position
			if parcel.Pieces, end = cut(messages, parcel.Start, 1+random.IntN(120)); reached.Before(end) {
				reached = end
			}
			history = append(history, parcel.Encode())
			for _, data := range [][]byte{history[len(history)-1], history[random.IntN(len(history))]} {
				if response := h.forwardParcel(data); response.Code != http.StatusOK {
					t.Fatal(response.Body)
				}
			}
			if random.IntN(30) == 0 {
				h.Restart(time.Second)
			}
			for _, msg := range h.Drain("q") {
				got = append(got, string(msg.Body))
			}
			if want := slices.Concat(bodies[:reached.Message]...); !slices.Equal(got, want) {
				t.Fatalf("attempt %d at %v:\n got %q\nwant %q", serial, reached, got, want)
			}
		}
	}
	h.expectNothingLeft(t)
}

func TestATransactionThatExpiresHalfwayDoesNotArrive(t *testing.T) {
	h, messages := startHub(t), []message{{"q", "brief", true}, {"q", "lasting", false}, {"q", "next", false}}
	first, second := transfer.Parcel{Sent: time.Now().AddDate(50, 0, 0)}, transfer.Parcel{}
	first.Pieces, second.Start = cut(messages, transfer.Position{}, len("brief"))
	first.Pieces[0].Head.Mortal, first.Pieces[0].Head.Life = true, time.Minute
	second.Pieces, _ = cut(messages, second.Start, 99)
	h.forwardParcel(first.Encode())
	h.Restart(time.Hour)
	h.forwardParcel(second.Encode())
	if got := h.Drain("q"); len(got) != 1 || string(got[0].Body) != "next" {
		t.Fatalf("the queue held %+v", got)
	}
	h.expectNothingLeft(t)
}

func TestWhatWaitsBehindAGapThatNeverClosesIsDeadLettered(t *testing.T) {
	h, inner := startHub(t), newTransfer()
	inner.Headers = append(inner.Headers, nq.NewText("QueueName", "q"), soap.Session{Identifier: "s", Number: 2, Ordered: true}.Element())
	h.forward(inner, []byte("second"), "")
	h.Pass(h.Config.SOAP.IdleTimeout + time.Second)
	dead := h.Drain("dead")
	if len(dead) != 1 || string(dead[0].Body) != "second" || dead[0].Extra.Origin != "q" || len(h.Drain("q")) > 0 {
		t.Fatalf("the dead letters are %+v", dead)
	}
	h.expectNothingLeft(t)
}

// No two parcels stop the gateway, or give a message another's name.
func FuzzReceiver(f *testing.F) {
	messages := []message{{"q", "first", true}, {"q", "the second", false}, {"missing", "third", false}}
	first, second := transfer.Parcel{Awaited: true}, transfer.Parcel{}
	first.Pieces, second.Start = cut(messages, transfer.Position{}, 9)
	second.Pieces, _ = cut(messages, second.Start, 99)
	f.Add(first.Encode(), second.Encode())
	first.Pieces[0].Head = &transfer.Head{To: queueside.Destination{Topic: "a/b"}, Mortal: true, Life: time.Hour, Note: soap.Note{Assurance: soap.AssureDelivery}}
	f.Add(first.Encode(), first.Encode())
	h := startHub(f)
	f.Fuzz(func(t *testing.T, first, second []byte) {
		stream := queueside.NewID()
		for _, data := range [][]byte{first, second} {
			data = slices.Clone(data)
			copy(data[min(1, len(data)):], stream[:])
			if response := h.forwardParcel(data); response.Code != http.StatusOK && !strings.Contains(response.Body.String(), "nq:") {
				t.Fatal(response.Body)
			}
		}
		err := h.Do(t.Context(), func(tx *manager.Tx) {
			for _, queue := range []string{"q", "copy"} {
				for c := tx.Claim(queue, manager.Taker{Owner: "fuzz"}); c != nil; c = tx.Claim(queue, manager.Taker{Owner: "fuzz"}) {
					if tx.Settle(c); !strings.HasPrefix(c.Message.From+"/", "anonymous/") {
						t.Errorf("a message is from %q", c.Message.From)
					}
				}
			}
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
