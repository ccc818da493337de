package admin

import (
	"context"
	"encoding/base64"
	"net/http"
	"time"
)

// Broker is the embedded MQTT broker.
type Broker interface {
	// Counters does not wait for the store.
	Counters() MQTT
	// Clients returns a page, and the cursor of the next if there may be one.
	Clients(ctx context.Context, search string, onlineOnly bool, cursor string, limit int) (page []Client, next string, err error)
	// Disconnect and Remove report whether there was anything to do.
	Disconnect(ctx context.Context, user, clientID string) (bool, error)
	Remove(ctx context.Context, user, clientID string) (bool, error)
}

// MQTT is the broker's figures now, and its totals since the start.
type MQTT struct {
	Connections     int64 `json:"connections" doc:"Logged in to this gateway."`
	Sessions        int64 `json:"sessions" doc:"In the store, offline ones included."`
	Subscriptions   int64 `json:"subscriptions"`
	Accepted        int64 `json:"accepted"`
	PacketsReceived int64 `json:"packets_received"`
	PacketsSent     int64 `json:"packets_sent"`
	Dropped         int64 `json:"dropped" doc:"QoS 0 messages and replies that a session could not have."`
}

// Client is an MQTT session.
type Client struct {
	User          string    `json:"user"`
	ClientID      string    `json:"client_id"`
	Online        bool      `json:"online" doc:"Connected to some gateway of the store."`
	Persistent    bool      `json:"persistent"`
	Address       string    `json:"address"`
	Protocol      string    `json:"protocol"`
	Since         time.Time `json:"since" doc:"When it connected or, if offline, disconnected."`
	Subscriptions []string  `json:"subscriptions"`
	InFlight      int64     `json:"in_flight" doc:"Messages that await its acknowledgement."`
	Backlog       int64     `json:"backlog"`
}

type clientQuery struct {
	Search string `query:"search" doc:"Part of the user, the client id or the address."`
	Online bool   `query:"online" doc:"Leave out offline sessions."`
	Cursor string `query:"cursor" doc:"The previous page's next."`
	Limit  int    `query:"limit" default:"100" max:"1000"`
}

// ClientPage is some sessions, by user and client id.
type ClientPage struct {
	Clients []Client `json:"clients"`
	Next    string   `json:"next,omitzero" doc:"The cursor of the next page, if there may be one."`
}

func (d *Door) listClients(c *call, in clientQuery) (ClientPage, error) {
	cursor, err := base64.RawURLEncoding.DecodeString(in.Cursor)
	if err != nil {
		return ClientPage{}, problemf(http.StatusBadRequest, "That is not a cursor. Give the previous page's next, or none.")
	}
	ctx, cancel := context.WithTimeout(c.Context(), readTime)
	defer cancel()
	clients, next, err := d.Broker.Clients(ctx, in.Search, in.Online, string(cursor), in.Limit)
	for i := range clients {
		clients[i].Since = printable(clients[i].Since)
	}
	return ClientPage{Clients: clients, Next: base64.RawURLEncoding.EncodeToString([]byte(next))}, err
}

// ClientName names an MQTT session.
type ClientName struct {
	User     string `json:"user" query:"user" required:"true"`
	ClientID string `json:"client_id" query:"client_id" required:"true"`
}

func (d *Door) disconnectClient(c *call, in ClientName) (ClientName, error) {
	return in, d.actOnClient(c, in, "disconnect", d.Broker.Disconnect, "is not connected")
}

func (d *Door) removeClient(c *call, in ClientName) (ClientName, error) {
	return in, d.actOnClient(c, in, "remove session", d.Broker.Remove, "has no session")
}

func (d *Door) actOnClient(c *call, in ClientName, action string, act func(context.Context, string, string) (bool, error), absent string) error {
	done, err := act(context.WithoutCancel(c.Context()), in.User, in.ClientID)
	if err == nil && !done {
		return problemf(http.StatusNotFound, "Client %.256s of %.256s %s. List the clients again.", in.ClientID, in.User, absent)
	}
	d.logAction(c, action, err, "user", in.User, "client", in.ClientID)
	return err
}
