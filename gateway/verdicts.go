package gateway

import (
	"strings"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// On a shared store, the gateway that hears a remote's verdict may not be the one
// where the commit waits. It leaves the verdict in a record for that one, so that
// the device gets one final reply, with the remote's own reason.

func verdictsFor(gateway string) string { return queueside.SpaceRemote.Key("verdict", gateway) }

func (g *Gateway) serveVerdicts() {
	g.Manager.OnChange(queueside.SpaceRemote, func(tx *manager.Tx, key string) {
		if strings.HasPrefix(key, verdictsFor(tx.Gateway())) {
			g.waiting.verdicts = append(g.waiting.verdicts, key)
			tx.Soon(g.collectVerdicts)
		}
	})
	g.Manager.OnGatewayGone(func(tx *manager.Tx, gateway string) {
		tx.Each(queueside.Prefix(verdictsFor(gateway)).Keys(), func(record queueside.Record) {
			g.waiting.verdicts = append(g.waiting.verdicts, record.Key)
		})
		tx.Soon(g.collectVerdicts)
	})
}

// passVerdict leaves a verdict for the gateway that took the commit, and reports
// whether that is another, which still runs.
func passVerdict(tx *manager.Tx, gateway string, ending *engine.Ending) bool {
	if !ending.WasPending || gateway == "" || gateway == tx.Gateway() || !tx.Alive(gateway) {
		return false
	}
	var e queueside.Encoder
	e.Text(ending.Client.User)
	e.Text(ending.Client.Name)
	e.Text(ending.Name.Text)
	e.Bool(ending.Name.Lone)
	e.Bytes(ending.Return)
	e.Uint(uint64(ending.Result.Count))
	e.Bool(ending.Result.HasCount)
	if refusal := ending.Result.Refusal; refusal != nil {
		e.Text(string(refusal.Code))
		e.Text(refusal.Reason)
	} else {
		e.Text("")
	}
	tx.Set(verdictsFor(gateway)+queueside.NewID().String(), e)
	return true
}

// collectVerdicts acts on the verdicts that other gateways have left.
func (g *Gateway) collectVerdicts(tx *manager.Tx) {
	keys := g.waiting.verdicts
	g.waiting.verdicts = nil
	for _, key := range keys {
		value := tx.Get(key)
		if value == nil {
			continue
		}
		d := queueside.NewDecoder(value)
		ending := engine.Ending{
			Client: engine.Client{User: d.Text(), Name: d.Text()}, Name: engine.Name{Text: d.Text(), Lone: d.Bool()},
			Return: d.Bytes(), Result: engine.Result{State: queueside.Committed, Count: int(d.Uint()), HasCount: d.Bool()},
			Unasked: true, WasPending: true,
		}
		if code := queueside.Code(d.Text()); code != "" {
			ending.Result.State, ending.Result.Refusal = queueside.BackedOut, &queueside.Refusal{Code: code, Reason: d.Text()}
		}
		tx.Decoded(key, d)
		tx.Delete(key)
		g.ended(tx, &ending)
	}
}
