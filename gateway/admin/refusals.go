package admin

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/gateway/wire"
	"github.com/txgate/txgate/queueside"
)

// Refusal is something that a client was refused, once or many times.
type Refusal struct {
	First   time.Time      `json:"first"`
	Last    time.Time      `json:"last"`
	Count   int64          `json:"count"`
	User    string         `json:"user"`
	Client  string         `json:"client"`
	Address string         `json:"address"`
	What    string         `json:"what"`
	Code    queueside.Code `json:"code"`
	Reason  string         `json:"reason"`
	Rule    string         `json:"rule,omitzero" doc:"What the rules now say of the right that was lacking."`
}

const (
	keptRefusals = 2000
	keptBytes    = 512
)

// refusals keeps the latest. Repeats share an entry, so that one device in a
// loop does not push out the others.
type refusals struct {
	mu     sync.Mutex
	recent *simplelru.LRU[refusalKey, *refusalEntry]
	counts map[queueside.Code]int64
}

type refusalKey struct {
	user, client, verb, target string
	refusal                    queueside.Refusal
}

type refusalEntry struct {
	refusalKey
	first, last time.Time
	count       int64
	address     string
	principal   *access.Principal
}

func newRefusals() *refusals {
	recent, _ := simplelru.NewLRU[refusalKey, *refusalEntry](keptRefusals, nil) // Only the size can be wrong.
	// An alert on the increase of a counter needs it to start at zero.
	counts := map[queueside.Code]int64{}
	for code := range refusalStatuses {
		counts[code] = 0
	}
	return &refusals{recent: recent, counts: counts}
}

var missingRights = map[queueside.Code]access.Right{
	queueside.PutNotAllowed: access.Put, queueside.PublishNotAllowed: access.Publish,
	queueside.GetNotAllowed: access.Get, queueside.CallNotAllowed: access.Call,
}

func (s *refusals) addCommand(r *gateway.Request, reply *wire.Reply) {
	op := &r.Command.Operation
	if 0 < reply.At && reply.At <= len(r.Command.Ops) {
		op = &r.Command.Ops[reply.At-1]
	}
	key := refusalKey{
		user: cmp.Or(r.User(), r.Command.User), client: r.Client, verb: cmp.Or(string(op.Verb), "command"),
		target: cmp.Or(op.Queue, op.Topic, op.Service), refusal: *reply.Refusal,
	}
	if key.refusal.Code == queueside.PutNotAllowed {
		if i := slices.IndexFunc(op.Queues, func(queue string) bool { return !r.Principal.May(access.Put, queue) }); i >= 0 {
			key.target = op.Queues[i]
		}
	}
	s.add(key, r.Address, r.Principal)
}

func (s *refusals) add(key refusalKey, address string, principal *access.Principal) {
	texts := [...]*string{&key.user, &key.client, &key.verb, &key.target, &key.refusal.Reason}
	for _, text := range texts {
		*text = (*text)[:min(len(*text), keptBytes)]
	}
	now := time.Now()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[key.refusal.Code]++
	entry, known := s.recent.Get(key)
	if !known {
		for _, text := range texts {
			*text = strings.Clone(*text) // It may be part of a large packet.
		}
		entry = &refusalEntry{refusalKey: key, first: now}
		s.recent.Add(key, entry)
	}
	entry.last, entry.address, entry.principal = now, address, principal
	entry.count++
}

func (s *refusals) byCode() map[queueside.Code]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.counts)
}

func (s *refusals) latestFirst() []refusalEntry {
	s.mu.Lock()
	defer s.mu.Unlock()
	entries := make([]refusalEntry, 0, s.recent.Len())
	for _, entry := range slices.Backward(s.recent.Values()) {
		entries = append(entries, *entry)
	}
	return entries
}

type refusalQuery struct {
	Search string `query:"search" doc:"Part of the user, client, address, target or code."`
	Limit  int    `query:"limit" default:"100" max:"2000"`
}

// RefusalList is the latest of the refusals that match.
type RefusalList struct {
	Refusals []Refusal `json:"refusals"`
	Total    int       `json:"total" doc:"How many match, of the 2,000 that are kept."`
}

func (d *Door) listRefusals(_ *call, in refusalQuery) (list RefusalList, _ error) {
	for _, e := range d.observer.refusals.latestFirst() {
		if !mentions(in.Search, e.user, e.client, e.address, e.verb, e.target, string(e.refusal.Code)) {
			continue
		}
		if list.Total++; list.Total > in.Limit {
			continue
		}
		r := Refusal{
			First: printable(e.first), Last: printable(e.last), Count: e.count, User: e.user, Client: e.client, Address: e.address,
			What: withoutPassword(strings.TrimSpace(e.verb + " " + e.target)), Code: e.refusal.Code, Reason: e.refusal.Reason,
			Rule: d.ruleFor(e),
		}
		list.Refusals = append(list.Refusals, r)
	}
	return list, nil
}

// ruleFor names the rule behind a refusal for lack of a right, if it is one.
func (d *Door) ruleFor(e refusalEntry) string {
	right, lacked := missingRights[e.refusal.Code]
	if !lacked {
		return ""
	}
	if e.principal != nil && e.target != "" {
		return e.principal.Explain(right, e.target).Reason
	}
	// It was no command, but perhaps a subscription, a publish or a will "to" a topic.
	_, name, found := strings.Cut(e.verb, " to ")
	if shared, ok := strings.CutPrefix(name, "$share/"); ok {
		_, name, _ = strings.Cut(shared, "/")
	}
	switch topic := d.g.Prefix.Classify(name); {
	case !found || topic.Kind == wire.Commands || topic.Kind == wire.Responses:
		return ""
	case topic.Kind == wire.Queues:
		name = topic.Name
	case right == access.Get:
		right = access.Subscribe
	}
	return d.g.Authority.Principal(e.user, e.client).Explain(right, name).Reason
}
