package transfer

import (
	"cmp"
	"time"

	"github.com/txgate/txgate/gateway"
	door "github.com/txgate/txgate/gateway/soap"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
	"github.com/txgate/txgate/queueside/soap/transfer"
	"github.com/txgate/txgate/txn/engine"
)

// cancel serves CancelTransfer. The sequence is the user's own, so no right to a
// queue comes into it.
func (v *receiver) cancel(r *door.Request) (door.Work, *soap.Fault) {
	body, fault := r.Payload(nq, "CancelTransfer")
	if fault != nil {
		return nil, fault
	}
	for _, rm := range soap.RMVersions {
		if rm.Child(body, "AcknowledgementRange") == nil {
			continue
		}
		space := rm
		if rm.Child(body, "Identifier") == nil && soap.Utility.Child(body, "Identifier") != nil {
			space = soap.Utility
		}
		id, badID := soap.ReadIdentifier(space, body)
		numbers, badRange := soap.ReadRanges(rm, body)
		return func(tx *manager.Tx) door.Result { return v.door.Cancel(tx, r, rm, id, numbers) }, cmp.Or(badID, badRange)
	}
	return nil, soap.Invalid("Nothing is cancelled. Add a wsrm:AcknowledgementRange.")
}

// check serves CheckTransfer, for a sender whose device awaits the verdict.
func (v *receiver) check(r *door.Request) (door.Work, *soap.Fault) {
	body, fault := r.Payload(nq, "CheckTransfer")
	if fault != nil {
		return nil, fault
	}
	size, fault := soap.ReadNumber(cmp.Or(nq.Child(body, "Size"), nq.New("Size")), 0)
	to := queueside.Destination{Queue: nq.Text(body, "QueueName")}
	if wrapped := nq.Child(body, "Topic"); wrapped != nil && fault == nil {
		var topic []byte
		topic, _, fault = soap.Unwrap(wrapped)
		to.Topic = string(topic)
	}
	if fault != nil {
		return nil, fault
	}
	op, refusal := v.resolve(r.Principal, to, &queueside.Message{})
	if refusal = cmp.Or(refusal, v.checkSize(int64(size))); refusal != nil {
		v.g.Refused(gateway.Refused{User: r.Principal.Name(), Address: r.Address, What: "transfer", Refusal: refusal})
		return nil, transfer.FaultOf(refusal)
	}
	return func(tx *manager.Tx) door.Result {
		wanted := demands{}
		wanted.add(op.Targets, int64(size))
		return door.Result{
			Action: transfer.CheckAction + "Response",
			Fault:  transfer.FaultOf(cmp.Or(tx.CheckSpace(), wanted.check(tx, r.Principal.Name()))),
		}
	}, nil
}

// checkSize refuses a body that has yet to come.
func (v *receiver) checkSize(size int64) *queueside.Refusal {
	return v.g.CheckSize(&queueside.Message{Blob: queueside.Blob{ID: queueside.NewID(), Size: size}})
}

// demands are what some messages would add to each queue.
type demands map[string]demand

type demand struct{ messages, bytes int64 }

func (d demands) add(targets []engine.Target, size int64) {
	for _, target := range targets {
		if target.Kind == engine.Queue || target.Kind == engine.Bound {
			d[target.Name] = demand{d[target.Name].messages + 1, d[target.Name].bytes + size}
		}
	}
}

func (d demands) check(tx *manager.Tx, user string) *queueside.Refusal {
	for queue, wanted := range d {
		if refusal := tx.CheckRoom(user, queue, wanted.messages, wanted.bytes); refusal != nil {
			return refusal
		}
	}
	return nil
}

// collect serves Collect, by which a sender fetches its acknowledgements.
func (v *receiver) collect(r *door.Request) (door.Work, *soap.Fault) {
	path, badPath := readPath(r, r.Header(nq, "Path"))
	body, badBody := r.Payload(nq, "Collect")
	var taken uint64
	var wait time.Duration
	var badTaken, badWait *soap.Fault
	if e := nq.Child(body, "Taken"); e != nil {
		taken, badTaken = soap.ReadNumber(e, 0)
	}
	if e := nq.Child(body, "MaxTime"); e != nil {
		wait, badWait = soap.ReadDuration(e)
	}
	if fault := cmp.Or(badPath, badBody, badTaken, badWait); fault != nil {
		return nil, fault
	}
	// Repeating this is harmless, so it need not wait for a place in a sequence.
	response, err := v.station.Collect(r.Context, path[len(path)-1], taken, min(wait, v.g.Config.SOAP.MaxWait))
	if err != nil {
		return nil, soap.Unavailable("The gateway is stopping or its store is unavailable. Ask again.")
	}
	return func(*manager.Tx) door.Result {
		return door.Result{Action: transfer.CollectAction + "Response", Body: response}
	}, nil
}
