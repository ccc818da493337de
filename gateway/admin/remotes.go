package admin

import (
	"context"
	"time"

	"github.com/txgate/txgate/queueside/manager"
)

// Remote is a remote's condition, as this gateway sees it.
type Remote struct {
	Name          string    `json:"name"`
	URL           string    `json:"url"`
	Mode          string    `json:"mode"`
	Connected     bool      `json:"connected" doc:"The latest contact succeeded."`
	Standby       bool      `json:"standby" doc:"Another gateway of the store does the sending."`
	Backlog       int64     `json:"backlog" doc:"Messages that it has yet to take."`
	BacklogBytes  int64     `json:"backlog_bytes"`
	Held          int64     `json:"held" doc:"Of the backlog, those that wait for room there."`
	AwaitingLogin int64     `json:"awaiting_login" doc:"Of the backlog, those that wait for their user to log in."`
	Awaiting      int64     `json:"awaiting_acknowledgement" doc:"Messages that another txgate took, kept until their transfer or delivery is acknowledged."`
	Pending       int64     `json:"pending" doc:"Transactions whose devices await its verdict."`
	LastError     string    `json:"last_error,omitzero" doc:"The latest failure, which may be over."`
	LastErrorAt   time.Time `json:"last_error_at,omitzero"`
	Delivered     int64     `json:"delivered" doc:"Messages. This and the rest count from the gateway's start."`
	BackedOut     int64     `json:"backed_out" doc:"Direct transactions that it refused."`
	DeadLettered  int64     `json:"dead_lettered"`
	Pulled        int64     `json:"pulled"`
}

// down leaves out a remote that nothing has been sent to yet.
func (r *Remote) down() bool { return !r.Connected && !r.Standby && r.LastError != "" }

// Bridge is the link to an existing broker.
type Bridge struct {
	URL       string `json:"url"`
	Connected bool   `json:"connected"`
	Standby   bool   `json:"standby" doc:"Another gateway of the store serves the broker."`
	Problem   string `json:"problem,omitzero"`
	Backlog   int64  `json:"backlog" doc:"Publishes and replies that the broker has yet to take."`
}

func (b *Bridge) down() bool { return !b.Connected && !b.Standby }

// RemoteList is all the outside servers that hold messages for us or from us.
type RemoteList struct {
	Remotes []Remote `json:"remotes"`
	Bridge  *Bridge  `json:"bridge,omitzero"`
}

func (d *Door) listRemotes(c *call, _ none) (RemoteList, error) { return d.remotes(c.Context()) }

func (d *Door) remotes(ctx context.Context) (RemoteList, error) {
	ctx, cancel := context.WithTimeout(ctx, readTime)
	defer cancel()
	var list RemoteList
	statuses, err := d.Remotes.Status(ctx)
	for _, s := range statuses {
		list.Remotes = append(list.Remotes, Remote{
			Name: s.Name, URL: s.URL, Mode: s.Mode, Connected: s.Connected, Standby: s.Standby,
			Backlog: s.Backlog, BacklogBytes: s.BacklogBytes, Held: s.Held, AwaitingLogin: s.AwaitingLogin, Pending: s.Pending,
			Awaiting: s.Awaiting, LastError: s.LastError, LastErrorAt: printable(s.LastErrorAt),
			Delivered: s.Messages, BackedOut: s.BackedOut, DeadLettered: s.DeadLettered, Pulled: s.Pulled,
		})
	}
	if err == nil && d.Bridge != nil {
		err = d.read(ctx, func(tx *manager.Tx) { list.Bridge = new(d.Bridge(tx)) })
	}
	if err != nil {
		return RemoteList{}, err
	}
	return list, nil
}
