package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/txn/engine"
)

// Transaction is an unfinished transaction, or a lone message that is not whole yet.
type Transaction struct {
	ID          string          `json:"id" doc:"Names it in paths."`
	User        string          `json:"user"`
	Client      string          `json:"client"`
	Name        string          `json:"name"`
	State       queueside.State `json:"state" enum:"open,assembling,pending,committed,backed_out"`
	Began       time.Time       `json:"began"`
	AgeSeconds  int64           `json:"age_seconds"`
	Deadline    time.Time       `json:"deadline,omitzero" doc:"When it is backed out if it stays idle. A pending one has none."`
	Count       int             `json:"count" doc:"Operations accepted so far."`
	StagedBytes int64           `json:"staged_bytes"`
	Remote      string          `json:"remote,omitzero" doc:"The direct remote whose verdict it needs."`
	Prepared    bool            `json:"prepared,omitzero" doc:"It waits for a WS-AtomicTransaction coordinator."`
}

func describeTransaction(s engine.Summary) Transaction {
	kind := "t"
	if s.Name.Lone {
		kind = "l"
	}
	return Transaction{
		ID:   base64.RawURLEncoding.EncodeToString([]byte(strings.Join([]string{kind, s.Client.User, s.Client.Name, s.Name.Text}, "\x00"))),
		User: s.Client.User, Client: s.Client.Name, Name: s.Name.Text, State: s.State,
		Began: printable(s.Began), AgeSeconds: secondsSince(s.Began), Deadline: printable(s.Deadline),
		Count: s.Count, StagedBytes: s.StagedBytes, Remote: s.Remote, Prepared: s.State == queueside.Pending && s.Remote == "",
	}
}

func secondsSince(t time.Time) int64 { return max(0, int64(time.Since(t)/time.Second)) }

// eachTransaction calls visit between jobs, not on the writer.
func (d *Door) eachTransaction(ctx context.Context, visit func(engine.Summary)) error {
	const perJob = 500
	for cursor, more := "", true; more; more = cursor != "" {
		var page []engine.Summary
		var next string
		from := cursor
		if err := d.read(ctx, func(tx *manager.Tx) { page, next = d.g.Engine.List(tx, from, perJob) }); err != nil {
			return err
		}
		for _, summary := range page {
			visit(summary)
		}
		cursor = next
	}
	return nil
}

type transactionQuery struct {
	State  string `query:"state" enum:"open,assembling,pending"`
	User   string `query:"user"`
	Client string `query:"client"`
	Name   string `query:"name"`
	Search string `query:"search" doc:"Part of the user, the client or the name."`
	Limit  int    `query:"limit" default:"100" max:"10000"`
}

// TransactionList is the oldest of the transactions that match.
type TransactionList struct {
	Transactions []Transaction `json:"transactions"`
	Total        int           `json:"total" doc:"How many match."`
}

func (d *Door) listTransactions(c *call, in transactionQuery) (TransactionList, error) {
	var list TransactionList
	var oldest []engine.Summary
	trim := func() {
		slices.SortStableFunc(oldest, func(a, b engine.Summary) int { return a.Began.Compare(b.Began) })
		oldest = first(oldest, in.Limit)
	}
	is := func(wanted, actual string) bool { return wanted == "" || wanted == actual }
	err := d.eachTransaction(c.Context(), func(s engine.Summary) {
		if is(in.State, string(s.State)) && is(in.User, s.Client.User) && is(in.Client, s.Client.Name) && is(in.Name, s.Name.Text) &&
			mentions(in.Search, s.Client.User, s.Client.Name, s.Name.Text) {
			list.Total++
			if oldest = append(oldest, s); len(oldest) > 2*in.Limit {
				trim()
			}
		}
	})
	trim()
	for _, s := range oldest {
		list.Transactions = append(list.Transactions, describeTransaction(s))
	}
	return list, err
}

type transactionID struct {
	ID string `path:"id" doc:"The id from the list."`
}

var errNoTransaction = problemf(http.StatusNotFound, "There is no such unfinished transaction. It may have ended; list them again.")

func (in transactionID) parse() (client engine.Client, name engine.Name, err error) {
	text, err := base64.RawURLEncoding.DecodeString(in.ID)
	parts := strings.Split(string(text), "\x00")
	if err != nil || len(parts) != 4 || slices.ContainsFunc(parts, func(p string) bool { return p == "" || len(p) > 4*queueside.MaxNameBytes }) {
		return client, name, errNoTransaction
	}
	return engine.Client{User: parts[1], Name: parts[2]}, engine.Name{Text: parts[3], Lone: parts[0] == "l"}, nil
}

// Operation is one step of a transaction.
type Operation struct {
	ID      string   `json:"id"`
	Kind    string   `json:"kind" enum:"send,get,assembling,refused"`
	Targets []string `json:"targets" doc:"Where its message goes, or the queue that it was got from."`
	Size    int64    `json:"size"`
	Parts   int      `json:"parts,omitzero" doc:"The fragments received so far."`
}

// TransactionDetail is a transaction and its first thousand operations.
type TransactionDetail struct {
	Transaction
	Operations []Operation `json:"operations"`
}

func (d *Door) showTransaction(c *call, in transactionID) (TransactionDetail, error) {
	const mostSteps = 1000
	client, name, err := in.parse()
	var (
		summary engine.Summary
		steps   []engine.Staged
		found   bool
	)
	if err == nil {
		err = d.read(c.Context(), func(tx *manager.Tx) { summary, steps, found = d.g.Engine.Show(tx, client, name, mostSteps) })
	}
	if err != nil || !found {
		return TransactionDetail{}, cmp.Or(err, errNoTransaction)
	}
	detail := TransactionDetail{Transaction: describeTransaction(summary)}
	for _, step := range steps {
		detail.Operations = append(detail.Operations, describeStep(step))
	}
	return detail, nil
}

var targetKinds = map[engine.TargetKind]string{
	engine.Queue: "queue", engine.Bound: "queue", engine.RemoteQueue: "queue", engine.Topic: "topic", engine.RemoteTopic: "topic",
	engine.Datagram: "udp", engine.Call: "service",
}

func describeStep(step engine.Staged) Operation {
	op := Operation{ID: step.ID, Kind: "send", Size: step.Size, Parts: step.Parts}
	switch {
	case step.State == "":
		op.Kind = "refused"
	case step.State == queueside.Assembling:
		op.Kind = "assembling"
	case step.Queue != "":
		op.Kind, op.Targets = "get", []string{"queue " + step.Queue}
	}
	for _, target := range step.Targets {
		text := targetKinds[target.Kind] + " " + target.Name
		if target.Kind == engine.RemoteQueue || target.Kind == engine.RemoteTopic {
			text += " at " + target.Via
		}
		op.Targets = append(op.Targets, text)
	}
	return op
}
