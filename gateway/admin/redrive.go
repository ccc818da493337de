package admin

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// Origin takes a dead letter back to an internal queue, or says why it cannot.
// It runs on the writer, and only checks if dryRun is set.
type Origin func(tx *manager.Tx, origin string, msg *queueside.Message, dryRun bool) *queueside.Refusal

type redriveInput struct {
	purgeInput
	To string `query:"to" doc:"A queue to use in place of each origin. Messages that are no dead letters then move too."`
}

// Redriven is what a redrive moved, and what it could not.
type Redriven struct {
	Removal
	Kept []Reason `json:"kept" doc:"Why selected messages stayed, with the remedy."`
}

// mostKeptReasons bounds Redriven.Kept; the rest are counted together.
const mostKeptReasons = 100

type redriving struct {
	d *Door
	redriveInput
	remotes []Remote
	kept    map[Reason]int64
	// full has the queues that refused a message, so that later ones do not overtake it.
	full map[string]*queueside.Refusal
	// planned is what a dry run would have put on each queue.
	planned map[string]load
}

type load struct{ messages, bytes int64 }

func (d *Door) redrive(c *call, in redriveInput) (Redriven, error) {
	var details []any
	if in.To != "" {
		if refusal := d.checkLocalQueue(in.To); refusal != nil {
			return Redriven{}, problemf(http.StatusNotFound, "%s", refusal.Reason)
		}
		if in.To == in.Name {
			return Redriven{}, problemf(http.StatusBadRequest, "The messages are on %s already. Name another queue.", in.To)
		}
		details = []any{"to", in.To}
	}
	outside, err := d.remotes(c.Context())
	if err != nil {
		return Redriven{}, err
	}
	r := &redriving{
		d: d, redriveInput: in, remotes: outside.Remotes,
		kept: map[Reason]int64{}, full: map[string]*queueside.Refusal{}, planned: map[string]load{},
	}
	done, err := d.remove(c, "redrive", in.purgeInput, r.take, details...)
	return Redriven{Removal: done, Kept: commonestFirst(r.kept)}, err
}

func (r *redriving) take(tx *manager.Tx, letter *queueside.Message) bool {
	msg, extra := *letter, letter.Extras()
	origin := extra.Origin
	extra.Origin, extra.Reason = "", ""
	if r.To != "" {
		extra.To, extra.MQTT = "", nil
	}
	msg.Extra = &extra
	if origin != "" {
		msg.Committed, msg.Deliveries = 0, 0
	}
	refusal := r.send(tx, cmp.Or(r.To, origin), &msg)
	if refusal != nil {
		key := Reason{Origin: origin, Reason: refusal.Reason}
		if len(r.kept) >= mostKeptReasons && r.kept[key] == 0 {
			key = Reason{Reason: "There were other reasons. Redrive one origin to see its own."}
		}
		r.kept[key]++
	}
	return refusal == nil
}

var noOrigin = queueside.Refuse(queueside.Unsupported, "It has no origin to go back to. Name a queue to move it to.")

func (r *redriving) send(tx *manager.Tx, target string, msg *queueside.Message) *queueside.Refusal {
	if target == "" || target == r.Name {
		return noOrigin
	}
	if refusal := r.full[target]; refusal != nil {
		return refusal
	}
	if refusal := r.d.g.CheckSize(msg); refusal != nil {
		return refusal
	}
	if queueside.InternalQueue(target) {
		return r.sendInternal(tx, target, msg)
	}
	planned := r.planned[target]
	planned.messages++
	planned.bytes += msg.Size()
	switch refusal := cmp.Or(r.d.checkLocalQueue(target), tx.CheckRoom(msg.From, target, planned.messages, planned.bytes)); {
	case refusal != nil:
		r.full[target] = refusal
		return refusal
	case r.DryRun:
		r.planned[target] = planned
	default:
		tx.Put(target, msg)
	}
	return nil
}

func (r *redriving) sendInternal(tx *manager.Tx, target string, msg *queueside.Message) *queueside.Refusal {
	if remote, ok := strings.CutPrefix(target, queueside.RemoteQueue("")); ok {
		if !slices.ContainsFunc(r.remotes, func(known Remote) bool { return known.Name == remote }) {
			return queueside.Refuse(queueside.NoSuchQueue, "The remote %s has left the config. Add it again, or name a queue to move it to.", remote)
		}
		if !r.DryRun {
			tx.Put(target, msg)
		}
		return nil
	}
	kind, _, _ := strings.Cut(target, "/")
	if origin := r.d.Origins[kind]; origin != nil {
		return origin(tx, target, msg, r.DryRun)
	}
	return queueside.Refuse(queueside.Unsupported, "Its origin no longer exists. Name a queue to move it to.")
}
