package systems

import (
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

// Close ends the edge.
func (e *Edge) Close() error {
	defer e.link.Close()
	return e.Gateway.Close()
}
