package remotes

import (
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/remotetest"
)

func TestACutAtAnyStepOfACommitLeavesTheVerdictTrue(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		remotetest.Cuts(t, &b.Remote, remotetest.Setup{Mode: "direct"})
	})
}

// The steps are the driver's own, so the one in doubt stands for all of them here.
func TestACommitInDoubtIsResolvedOnPostgresAndWhenForwarding(t *testing.T) {
	t.Parallel()
	eachBroker(t, func(t *testing.T, b *broker) {
		r := b.Remote
		r.Steps = r.Steps[len(r.Steps)-1:]
		t.Run("forward", func(t *testing.T) { remotetest.Cuts(t, &r, remotetest.Setup{Mode: "forward"}) })
		t.Run("postgres", func(t *testing.T) {
			remotetest.Cuts(t, &r, remotetest.Setup{Mode: "direct", Store: gatewaytest.PostgresStore(t)})
		})
	})
}

// It is not parallel, so that no other test is using the brokers.
func TestABrokerThatIsKilledMidCommitLeavesTheVerdictsTrue(t *testing.T) {
	eachBroker(t, func(t *testing.T, b *broker) {
		remotetest.Kills(t, &b.Remote, remotetest.Setup{Mode: "forward"},
			remotetest.Setup{Mode: "direct", Store: gatewaytest.PostgresStore(t)}, remotetest.Setup{Mode: "direct"})
	})
}
