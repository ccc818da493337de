package access

import (
	"fmt"
	"slices"
	"strings"

	"github.com/txgate/txgate/configs"
)

// Principal is a user, as one connection, session or command has them. It is
// safe for concurrent use, and always answers from the latest rules. One that
// is no longer Valid may do nothing, so what outlives a connection should keep
// the one from Authority.Principal, which a change of password does not affect.
type Principal struct {
	authority *Authority
	identity
	// hash is what the password was checked against, if there was one.
	hash configs.Hash
	// vouchers is set for a sender at another gateway, who has no account here.
	vouchers []*Principal
}

// Vouched returns a sender at another gateway, who may do what every one of the
// users that passed its message on may do. There must be at least one.
func (a *Authority) Vouched(name string, vouchers []*Principal) *Principal {
	return &Principal{authority: a, identity: identity{user: name}, vouchers: vouchers}
}

// Name returns the user's name.
func (p *Principal) Name() string { return p.user }

// account returns nil if the user is gone, or has another password now.
func (p *Principal) account(now *policy) *account {
	if account := now.accounts[p.user]; account != nil && (p.hash == configs.Hash{} || p.hash == account.hash) {
		return account
	}
	return nil
}

// Valid reports whether the user still exists, with the password that they logged in with.
func (p *Principal) Valid() bool {
	if p.vouchers != nil {
		return !slices.ContainsFunc(p.vouchers, func(v *Principal) bool { return !v.Valid() })
	}
	now := p.authority.policy.Load()
	return now.open || p.account(now) != nil
}

// Admin reports whether the user may use the console and the API.
func (p *Principal) Admin() bool {
	now := p.authority.policy.Load()
	account := p.account(now)
	return now.open || account != nil && account.admin
}

// May reports whether the user has the right on a queue, a service or a topic
// without wildcards. With Subscribe it is the check at delivery.
func (p *Principal) May(right Right, name string) bool {
	if p.vouchers != nil {
		return !slices.ContainsFunc(p.vouchers, func(v *Principal) bool { return !v.May(right, name) })
	}
	return p.may(p.authority.policy.Load(), right, name)
}

func (p *Principal) may(now *policy, right Right, name string) bool {
	if now.open {
		return true
	}
	r, _ := p.decide(now, right, name)
	return r != nil && !r.deny
}

// decide returns the rule that settles the matter and its set, or nil if none applies.
func (p *Principal) decide(now *policy, right Right, name string) (found *rule, in *ruleSet) {
	account := p.account(now)
	if account == nil {
		return nil, nil
	}
	q := question{identity: p.identity, right: right, name: name}
	if bare := strings.TrimPrefix(name, "/"); right.OnTopics() && now.underPrefix(bare) {
		q.name, q.eitherSlash = bare, true
	}
	for _, set := range account.rules {
		switch r := set.decide(&q); {
		case r == nil:
		case r.deny:
			return r, set
		case found == nil:
			found, in = r, set
		}
	}
	return found, in
}

// MaySubscribe reports whether the filter, without any $share/<group>/, matches
// some topic that the user may receive. Each delivery still needs May.
func (p *Principal) MaySubscribe(filter string) bool {
	now := p.authority.policy.Load()
	return now.open || p.may(now, Subscribe, p.bestTopic(now, filter))
}

// Explanation says why a right is granted or refused.
type Explanation struct {
	Allowed bool `json:"allowed"`
	// Reason is a sentence for people, with the remedy if it is refused.
	Reason string `json:"reason"`
	// Rule is the pattern that decided, Owner the user, role or ACL section that
	// has it, and File and Line its place. All are empty if no rule applies.
	Rule  string `json:"rule,omitempty"`
	Owner string `json:"owner,omitempty"`
	File  string `json:"file,omitempty"`
	Line  int    `json:"line,omitempty"`
}

func (e Explanation) String() string { return e.Reason }

// Explain is May, or MaySubscribe for a filter, with the reason. It names
// files, so it is for logs and operators, not for replies to devices.
func (p *Principal) Explain(right Right, name string) Explanation {
	now := p.authority.policy.Load()
	switch {
	case now.open:
		return Explanation{Allowed: true, Reason: "without a config, everyone may do everything"}
	case now.accounts[p.user] == nil:
		return Explanation{Reason: fmt.Sprintf("there is no user %q; add it with \"txgate user add\"", p.user)}
	case p.account(now) == nil:
		return Explanation{Reason: fmt.Sprintf("the password of %q has changed; log in again", p.user)}
	}
	asked := name
	if right == Subscribe {
		name = p.bestTopic(now, name)
	}
	r, set := p.decide(now, right, name)
	if r == nil {
		return Explanation{Reason: fmt.Sprintf("no rule grants %s %q to %q; add it under %[1]s for the user or one of their roles", right, asked, p.user)}
	}
	e := Explanation{Allowed: !r.deny, Rule: r.pattern, Owner: set.owner, File: set.file, Line: r.line}
	source := fmt.Sprintf("%q of %s (%s)", r.pattern, set.owner, configs.Place{File: set.file, Line: r.line})
	if e.Allowed {
		e.Reason = fmt.Sprintf("%s %q is granted to %q by %s", right, asked, p.user, source)
	} else {
		e.Reason = fmt.Sprintf("%s %q is denied to %q by %s; a deny beats every grant, so remove or narrow it", right, asked, p.user, source)
	}
	return e
}

// Rule is a grant or a deny, as its file has it.
type Rule struct {
	Right   string `json:"right"`
	Pattern string `json:"pattern"`
	Deny    bool   `json:"deny"`
	Owner   string `json:"owner"`
	File    string `json:"file"`
	Line    int    `json:"line"`
}

// Rules lists all that applies to the user: their own, their roles', then the ACL file's.
func (p *Principal) Rules() []Rule {
	rules := []Rule{}
	if account := p.account(p.authority.policy.Load()); account != nil {
		for _, set := range account.rules {
			for _, r := range set.rules {
				rules = append(rules, Rule{r.right.String(), r.pattern, r.deny, set.owner, set.file, r.line})
			}
		}
	}
	return rules
}
