package gateway

import (
	"net/url"
	"strconv"

	"github.com/cespare/xxhash/v2"

	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

// InstanceQueues is the kind of internal queue where an application instance's
// answers wait. The queue's name is also the instance's.
const InstanceQueues = "$app"

func (r *Request) instance() string { return r.instanceNamed(r.Command.App.Text) }

func (r *Request) instanceNamed(app string) string {
	return InstanceQueues + "/" + url.PathEscape(r.User()) + "/" + url.PathEscape(r.Client) + "/" + url.PathEscape(app)
}

// nameInstance addresses a call to its instance. If it names none, one is made
// from the command's names, so that a repeat gets the same.
func (r *Request) nameInstance(op *wire.Operation) {
	c, app := r.Command, op.App.Text
	if app == "" {
		if c.App.Text == "" && c.ID.Text == "" {
			c.App.Text = queueside.NewID().String()
		} else if c.App.Text == "" {
			c.App.Text = strconv.FormatUint(xxhash.Sum64String(c.Tx.Text+"\x00"+c.ID.Text), 16)
		}
		app = c.App.Text
	}
	op.Message.Extra = &queueside.Extra{To: r.instanceNamed(app)}
}
