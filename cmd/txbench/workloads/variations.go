package workloads

import (
	"context"

	"github.com/txgate/txgate/cmd/txbench/report"
	"github.com/txgate/txgate/cmd/txbench/systems"
)

// These have no target. Each is compared with the workload that it varies, to
// show the worst gap.
func init() {
	vary := func(name, base, change string, run func(context.Context, *Trial) ([]report.Figure, error)) Workload {
		return Workload{
			Name: name, Title: "As " + base + ", " + change,
			Systems: ours, Targets: []report.Target{timesIn(base, 0, systems.Txgate)}, Run: run,
		}
	}
	register(variations,
		vary("tls", baseline, "over TLS", committing{gateway: systems.GatewayOptions{Scheme: "tls"}}.run),
		vary("websocket", baseline, "over WebSocket", committing{gateway: systems.GatewayOptions{Scheme: "ws"}}.run),
		vary("mqtt5", baseline, "over MQTT 5", committing{gateway: systems.GatewayOptions{V5: true}}.run),
		vary("qos2", "publish-64x16", "at QoS 2", publishing{clients: 64, window: 16, qos: 2}.run),
		vary("queues-1000", baseline, "over 1,000 queues", committing{queues: 1000}.run),
		vary("body-16", baseline, "with 16-byte bodies", committing{bodySize: 16}.run),
		vary("body-64k", baseline, "with 64 KiB bodies", committing{bodySize: 64 << 10}.run),
		vary("users-100k", baseline, "with 100,000 users in the password file", manyUsers))
}

func manyUsers(ctx context.Context, t *Trial) ([]report.Figure, error) {
	figures, err := committing{gateway: systems.GatewayOptions{Users: 100_000}}.run(ctx, t)
	if err != nil {
		return nil, err
	}
	return append(figures, report.Figure{Metric: "start, s", Value: t.gateway().Startup.Seconds()}), nil
}
