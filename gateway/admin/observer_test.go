package admin

import (
	"strconv"
	"testing"

	"golang.org/x/time/rate"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

func answered(client string, refusal *queueside.Refusal) (*gateway.Request, *wire.Reply) {
	payload := []byte("put id=1 queue=orders body=tea")
	command, _ := wire.Parse("", payload)
	return &gateway.Request{Input: gateway.Input{Client: client, Payload: payload}, Command: command}, &wire.Reply{Op: wire.Put, Refusal: refusal}
}

func (o *observer) follow(client string, room int) *tracer {
	t := &tracer{traceQuery: traceQuery{Client: client}, events: make(chan *happening, room), limiter: rate.NewLimiter(rate.Inf, 0)}
	o.tracers.edit(func(list []*tracer) []*tracer { return append(list, t) })
	return t
}

var queueFull = queueside.Refuse(queueside.QueueFull, "Queue orders is at its max_depth of 10. Try again when it has drained.")

func TestObservingAnUntracedClientAllocatesNothing(t *testing.T) {
	o := newObserver()
	o.follow("another", 1)
	for _, refusal := range []*queueside.Refusal{nil, queueFull} {
		request, reply := answered("till", refusal)
		if allocations := testing.AllocsPerRun(100, func() { o.Answered(nil, request, reply) }); allocations > 0 {
			t.Errorf("with refusal %v: %v allocations", refusal, allocations)
		}
	}
}

func TestASlowTraceSkipsAndSaysSo(t *testing.T) {
	o := newObserver()
	tracer := o.follow("till", 1)
	request, reply := answered("till", nil)
	for range 5 {
		o.Answered(nil, request, reply)
	}
	<-tracer.events
	o.Answered(nil, request, reply)
	if event := (<-tracer.events).redacted(); event.Skipped != 4 {
		t.Errorf("got %+v", event)
	}
}

func TestRefusalsAreBoundedAndALoopPushesOutNoOthers(t *testing.T) {
	s := newRefusals()
	for i := range keptRefusals + 1 {
		s.addCommand(answered(strconv.Itoa(i), queueFull))
	}
	for range 2 * keptRefusals {
		s.addCommand(answered("loop", queueFull))
	}
	kept := s.latestFirst()
	if oldest := kept[len(kept)-1]; len(kept) != keptRefusals || kept[0].count != 2*keptRefusals || oldest.client != "2" {
		t.Errorf("%d are kept, from %+v to %+v", len(kept), kept[0], oldest)
	}
}

func BenchmarkAnswered(b *testing.B) {
	for name, refusal := range map[string]*queueside.Refusal{"ok": nil, "refused": queueFull} {
		b.Run(name, func(b *testing.B) {
			o := newObserver()
			request, reply := answered("till", refusal)
			b.ReportAllocs()
			for b.Loop() {
				o.Answered(nil, request, reply)
			}
		})
	}
}
