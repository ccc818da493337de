package admin

import (
	"cmp"
	"net/http"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

type resolveInput struct {
	transactionID
	Force bool `query:"force" doc:"Decide a prepared transaction, though its coordinator may have decided otherwise."`
	dryRun
}

// Resolved is a transaction that an operator has ended.
type Resolved struct {
	Transaction
	DryRun bool `json:"dry_run"`
}

func (d *Door) backOut(c *call, in resolveInput) (Resolved, error) {
	return d.resolve(c, in, "backout", queueside.BackedOut)
}

func (d *Door) commit(c *call, in resolveInput) (Resolved, error) {
	return d.resolve(c, in, "commit", queueside.Committed)
}

func (d *Door) resolve(c *call, in resolveInput, action string, outcome queueside.State) (Resolved, error) {
	client, name, err := in.parse()
	if err != nil {
		return Resolved{}, err
	}
	var t Transaction
	objection := errNoTransaction
	err = d.change(c.Context(), func(tx *manager.Tx) {
		summary, _, found := d.g.Engine.Show(tx, client, name, 0)
		if !found {
			return
		}
		t = describeTransaction(summary)
		switch objection = objectTo(t, outcome, in.Force); {
		case objection != nil || in.DryRun:
		case !t.Prepared:
			d.g.Engine.Abort(tx, client, name)
		case outcome == queueside.Committed:
			d.g.Engine.Resolve(tx, engine.Verdict(client, name), nil)
		default:
			d.g.Engine.Resolve(tx, engine.Verdict(client, name), queueside.Refuse(queueside.TxFinished, "An operator backed it out."))
		}
	})
	if objection == nil && !in.DryRun {
		d.logAction(c, action, err, "user", client.User, "client", client.Name, "tx", name.Text, "was", t.State)
	}
	t.State = outcome
	return Resolved{Transaction: t, DryRun: in.DryRun}, cmp.Or(err, objection)
}

func objectTo(t Transaction, outcome queueside.State, force bool) error {
	switch {
	case t.State == queueside.Pending && !t.Prepared:
		return problemf(http.StatusConflict, "It is with the remote %s, which may have taken it. Bring the remote back, and its verdict ends it.", t.Remote)
	case t.Prepared && !force:
		return problemf(http.StatusConflict, "It is prepared, so its coordinator may have decided. Find out how, and then force the same decision.")
	case !t.Prepared && outcome == queueside.Committed:
		return problemf(http.StatusConflict, "It is not prepared, so only its client knows whether it is whole. Leave it, or back it out.")
	}
	return nil
}
