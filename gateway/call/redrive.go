package call

import (
	"strings"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// FailedCalls is the kind of origin that a failed call has as a dead letter.
const FailedCalls = outboxes

// Redrive makes a failed call again, for the same instance.
func (t *Table) Redrive(tx *manager.Tx, origin string, letter *queueside.Message, dryRun bool) *queueside.Refusal {
	service, msg := letter.Extras().To, *letter
	msg.Extra = &queueside.Extra{To: gateway.InstanceQueues + strings.TrimPrefix(origin, outboxes)}
	refusal := t.Check(tx, service, &msg, new(engine.Tally))
	if refusal == nil && !dryRun {
		t.Deliver(tx, service, &msg)
	}
	return refusal
}
