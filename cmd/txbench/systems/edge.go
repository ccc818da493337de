package systems

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/txgate/txgate/queueside/servertest"
)

// Edge is a gateway that forwards all of its queues to a hub.
type Edge struct {
	*Gateway
	link *servertest.Proxy
}

// Edge starts an edge of this gateway. Its link carries nothing until Connect.
func (g *Gateway) Edge() (*Edge, error) {
	link, err := servertest.StartProxy(g.HTTP)
	if err != nil {
		return nil, err
	}
	link.Stall(servertest.ToServer)
	remote := fmt.Sprintf(`remotes: {hub: {url: "http://device0:%s@%s/soap", queues: ["bench*"], mode: forward}}`, password, link.Addr)
	site, err := openGateway("", g.Queues, GatewayOptions{Config: remote})
	if err != nil {
		link.Close()
		return nil, err
	}
	return &Edge{site.(*Gateway), link}, nil
}

// Connect opens the link, with a round trip of that length.
func (e *Edge) Connect(roundTrip time.Duration) {
	e.link.Restore()
	e.link.Delay(roundTrip / 2)
}

// WaitSent waits until the hub has taken the backlog.
func (e *Edge) WaitSent(ctx context.Context) error {
	for ; ; time.Sleep(20 * time.Millisecond) {
		page, err := e.Fetch(ctx, "/api/remotes")
		if err != nil {
			return err
		}
		var list struct{ Remotes [1]struct{ Backlog int64 } }
		if err := json.Unmarshal(page, &list); err != nil || list.Remotes[0].Backlog == 0 {
			return err
		}
	}
}

// Close ends the edge.
func (e *Edge) Close() error {
	defer e.link.Close()
	return e.Gateway.Close()
}
