package main

import (
	"context"

	"github.com/txgate/txgate/gateway/admin"
	"github.com/txgate/txgate/gateway/call"
	"github.com/txgate/txgate/mqttside/bridge"
	"github.com/txgate/txgate/mqttside/broker"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// addAdmin adds the API, the console, the metrics and the health checks.
func (s *server) addAdmin() error {
	if s.config.HTTP.Listen == "" {
		return nil
	}
	options := admin.Options{
		Version: buildVersion(), Store: s.storeName, Broker: brokerForAdmin{s.broker}, Remotes: s.remotes,
		Origins: map[string]admin.Origin{broker.FailedDeliveries: s.broker.Redrive, broker.FailedWills: s.broker.Redrive},
	}
	if calls, ok := s.gateway.Instances.(*call.Table); ok {
		options.Origins[call.FailedCalls] = calls.Redrive
	}
	if s.bridge != nil {
		options.Bridge = s.bridgeStatus
		options.Origins[bridge.OutboxQueue] = func(tx *manager.Tx, origin string, msg *queueside.Message, dryRun bool) *queueside.Refusal {
			if !dryRun {
				tx.Put(origin, msg)
			}
			return nil
		}
	}
	door := admin.New(s.gateway, options)
	door.Mount(s.routes)
	s.parts = append(s.parts, part{start: door.Start, stop: door.Stop})
	return nil
}

func (s *server) bridgeStatus(tx *manager.Tx) admin.Bridge {
	status := s.bridge.Status()
	return admin.Bridge{
		URL: status.URL, Connected: status.Connected, Standby: status.Standby, Problem: status.Problem,
		Backlog: tx.Stats(bridge.OutboxQueue).Depth(),
	}
}

// brokerForAdmin stands between two packages that may not import each other.
type brokerForAdmin struct{ *broker.Broker }

func (b brokerForAdmin) Counters() admin.MQTT {
	c := b.Broker.Counters()
	return admin.MQTT{
		Connections: c.Connections, Sessions: c.Sessions, Subscriptions: c.Subscriptions,
		Accepted: c.Accepted, PacketsReceived: c.PacketsReceived, PacketsSent: c.PacketsSent, Dropped: c.Dropped,
	}
}

func (b brokerForAdmin) Clients(ctx context.Context, search string, onlineOnly bool, cursor string, limit int) ([]admin.Client, string, error) {
	sessions, next, err := b.Sessions(ctx, broker.Query{Search: search, OnlineOnly: onlineOnly, Cursor: cursor, Limit: limit})
	clients := make([]admin.Client, len(sessions))
	for i, s := range sessions {
		clients[i] = admin.Client{
			User: s.User, ClientID: s.ClientID, Online: s.Online, Persistent: s.Persistent, Address: s.Address, Protocol: s.Protocol,
			Since: s.Since, Subscriptions: s.Subscriptions, InFlight: s.InFlight, Backlog: s.Backlog,
		}
	}
	return clients, next, err
}
