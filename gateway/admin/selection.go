package admin

import (
	"net/http"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// messagesPerJob bounds how long a walk through a queue holds the writer at a time.
const messagesPerJob = 4096

// selection names a queue and some of its messages.
type selection struct {
	queueName
	ID     string `query:"id" doc:"Only the message with this message_id."`
	Origin string `query:"origin" doc:"Only dead letters from this origin."`
	Reason string `query:"reason" doc:"Only dead letters with this reason."`
}

// walk goes through the selected messages of a queue, a job at a time.
type walk struct {
	selection
	id queueside.ID
	// visit may return Stop to end the walk before that message.
	visit func(tx *manager.Tx, msg *queueside.Message) manager.Choice
	// unseen is how many more messages it may pass. A dead letter that is redriven
	// may come straight back, so the end of the queue alone would not do.
	unseen int64
	// until is the latest commit that it visits; zero means the first job's time.
	until  queueside.Time
	cursor string
	ended  bool
}

func (d *Door) newWalk(c *call, s selection) (*walk, error) {
	w := &walk{selection: s}
	var ok bool
	if w.id, ok = queueside.ParseID(s.ID); !ok && s.ID != "" {
		return nil, problemf(http.StatusBadRequest, "%.40q is not a message id. Copy its 24 hex digits from a browse.", s.ID)
	}
	_, err := d.findQueue(c.Context(), s.Name)
	return w, err
}

func (w *walk) selects(msg *queueside.Message) bool {
	var origin, reason string
	if msg.Extra != nil {
		origin, reason = msg.Extra.Origin, msg.Extra.Reason
	}
	return (w.ID == "" || msg.ID == w.id) && (w.Origin == "" || origin == w.Origin) && (w.Reason == "" || reason == w.Reason)
}

// step is one job. What was put after the first is left alone.
func (w *walk) step(tx *manager.Tx) {
	if w.until == 0 {
		w.until, w.unseen = tx.Now(), tx.Stats(w.Name).Depth()
	}
	passed := 0
	w.cursor = tx.Sift(w.Name, w.cursor, func(msg *queueside.Message) manager.Choice {
		if w.ended = w.unseen == 0; w.ended || passed == messagesPerJob || passed > 0 && tx.Busy() {
			return manager.Stop
		}
		if passed++; msg.Committed > w.until {
			return manager.Keep
		}
		if w.unseen--; !w.selects(msg) {
			return manager.Keep
		}
		choice := w.visit(tx, msg)
		w.ended = choice == manager.Stop
		return choice
	})
	w.ended = w.ended || w.cursor == ""
}
