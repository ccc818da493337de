package admin

import (
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

type purgeInput struct {
	selection
	Limit int `query:"limit" doc:"Stop after this many messages."`
	dryRun
}

// Removal is what a purge or a redrive took off a queue.
type Removal struct {
	Queue    string `json:"queue"`
	Messages int64  `json:"messages"`
	Bytes    int64  `json:"bytes"`
	Left     int64  `json:"left" doc:"The queue's depth afterwards."`
	Claimed  int64  `json:"claimed" doc:"Of those left, the ones out with a consumer, which are never touched."`
	DryRun   bool   `json:"dry_run"`
}

func (d *Door) purge(c *call, in purgeInput) (Removal, error) {
	return d.remove(c, "purge", in, func(*manager.Tx, *queueside.Message) bool { return true })
}

// remove takes off the selected messages that take accepts. Each job is durable,
// so one that is cut short has done part of the work, and can be repeated.
func (d *Door) remove(c *call, action string, in purgeInput, take func(*manager.Tx, *queueside.Message) bool, details ...any) (Removal, error) {
	w, err := d.newWalk(c, in.selection)
	if err != nil {
		return Removal{}, err
	}
	done := Removal{Queue: in.Name, DryRun: in.DryRun}
	w.visit = func(tx *manager.Tx, msg *queueside.Message) manager.Choice {
		if in.Limit > 0 && done.Messages == int64(in.Limit) {
			return manager.Stop
		}
		if !take(tx, msg) {
			return manager.Keep
		}
		done.Messages++
		if done.Bytes += msg.Size(); in.DryRun {
			return manager.Keep
		}
		return manager.Remove
	}
	var durable int64
	for !w.ended && err == nil {
		durable = done.Messages
		err = d.change(c.Context(), func(tx *manager.Tx) {
			w.step(tx)
			tx.Stir(in.Name) // A session's next message may have come free.
			stats := tx.Stats(in.Name)
			done.Left, done.Claimed = stats.Depth(), stats.Claimed
		})
	}
	if err == nil {
		durable = done.Messages
	}
	if in.DryRun {
		done.Left = max(0, done.Left-done.Messages)
		return done, err
	}
	details = append(details, "queue", in.Name, "messages", durable)
	for _, filter := range [][2]string{{"id", in.ID}, {"origin", in.Origin}, {"reason", in.Reason}} {
		if filter[1] != "" {
			details = append(details, filter[0], filter[1])
		}
	}
	d.logAction(c, action, err, details...)
	return done, err
}
