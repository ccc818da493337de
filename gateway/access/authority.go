// Package access decides who a client is and what it may do. Every door uses
// it: an Authority logs clients in, and a Principal answers for one of them.
package access

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/txgate/txgate/configs"
)

// Anonymous is the user of every connection without a login.
const Anonymous = configs.Anonymous

// Authority holds the users and their rules. It is safe for concurrent use.
type Authority struct {
	policy atomic.Pointer[policy]
	logins *loginMemory
	line   *hashLine
}

// New reads the users of cfg, and of the password and ACL files that it names.
func New(cfg *configs.Config) (*Authority, error) {
	a := &Authority{logins: newLoginMemory(), line: newHashLine()}
	if err := a.Reload(cfg); err != nil {
		return nil, err
	}
	return a, nil
}

// Reload swaps in the users and rules of cfg, also for Principals that exist.
// After an error the old ones stay.
func (a *Authority) Reload(cfg *configs.Config) error {
	next, err := loadPolicy(cfg)
	if err != nil {
		return err
	}
	a.policy.Store(next)
	return nil
}

// Principal returns the user's rights without a login, for work done on their
// behalf. An unknown user may do nothing.
func (a *Authority) Principal(user, mqttClientID string) *Principal {
	return &Principal{authority: a, identity: identity{user, mqttClientID}}
}

// Census describes the users in force.
type Census struct {
	// Users counts them, and Admins those with the admin right.
	Users, Admins int
	// Rules counts the grants and denies that apply to some user.
	Rules int
	// Anonymous is whether connections without a login are let in.
	Anonymous bool
	// Strangers are named in the ACL file, but are not users.
	Strangers []string
}

// Census counts the users in force.
func (a *Authority) Census() Census {
	p := a.policy.Load()
	census := Census{Users: len(p.accounts), Anonymous: p.accounts[Anonymous] != nil, Strangers: slices.Clone(p.strangers)}
	counted := map[*ruleSet]bool{}
	for _, account := range p.accounts {
		if account.admin {
			census.Admins++
		}
		for _, set := range account.rules {
			if !counted[set] {
				counted[set] = true
				census.Rules += len(set.rules)
			}
		}
	}
	return census
}

// policy is one reading of the files. It never changes once loaded.
type policy struct {
	open     bool
	accounts map[string]*account
	// decoys are the users' hashes, one of which is verified in vain for an unknown user.
	decoys       []configs.Hash
	strangers    []string
	prefix       string // without its leading slash
	failedLogins int
}

// account is a user.
type account struct {
	hash  configs.Hash
	admin bool
	rules []*ruleSet
}

func (a *account) adopt(sets ...*ruleSet) {
	for _, set := range sets {
		if set != nil {
			a.admin = a.admin || set.admin
			if len(set.rules) > 0 {
				a.rules = append(a.rules, set)
			}
		}
	}
}

func loadPolicy(cfg *configs.Config) (*policy, error) {
	p := &policy{
		open:         cfg.Open,
		accounts:     make(map[string]*account, len(cfg.Users)),
		prefix:       strings.TrimPrefix(cfg.MQTT.Prefix, "/"),
		failedLogins: cfg.Limits.FailedLogins,
	}
	roles := make(map[string]*ruleSet, len(cfg.Roles))
	for name, role := range cfg.Roles {
		roles[name] = configRules(cfg.File, "role "+name, role)
	}
	named := func(names []string) (sets []*ruleSet) {
		for _, name := range names {
			sets = append(sets, roles[name])
		}
		return sets
	}
	for name, user := range cfg.Users {
		account := new(account)
		account.hash, _ = configs.ParseHash(user.Password) // configs has refused all but an absent one
		account.adopt(configRules(cfg.File, "user "+name, &user.Role))
		account.adopt(named(user.Roles)...)
		p.accounts[name] = account
	}
	var passwordErr, aclErr error
	if cfg.PasswordFile != nil {
		passwordErr = p.addPasswordFile(cfg, named(cfg.PasswordFile.Roles))
	}
	if cfg.ACLFile != "" {
		aclErr = p.addACLFile(cfg)
	}
	for _, name := range slices.Sorted(maps.Keys(p.accounts)) {
		if hash := p.accounts[name].hash; hash != (configs.Hash{}) {
			p.decoys = append(p.decoys, hash)
		}
	}
	return p, errors.Join(passwordErr, aclErr)
}

func (p *policy) addPasswordFile(cfg *configs.Config, roles []*ruleSet) error {
	text, err := configs.ReadText(cfg.PasswordFile.Path)
	if err != nil {
		return configs.Problem{Place: cfg.Place("password_file"), Text: "password_file: " + err.Error()}
	}
	entries, problems := parsePasswords(string(text), cfg.PasswordFile.Path)
	for _, entry := range entries {
		user := p.accounts[entry.user]
		if user == nil {
			user = new(account)
			p.accounts[entry.user] = user
		} else if user.hash != (configs.Hash{}) {
			problems.Add(configs.Place{File: cfg.PasswordFile.Path, Line: entry.line}, "%q also has a password at %s; remove one of the two",
				entry.user, configs.Place{File: cfg.File, Line: cfg.Users[entry.user].Line})
		}
		user.hash = entry.hash
		user.adopt(roles...)
	}
	return problems.Err()
}

func (p *policy) addACLFile(cfg *configs.Config) error {
	text, err := configs.ReadText(cfg.ACLFile)
	if err != nil {
		return configs.Problem{Place: cfg.Place("acl_file"), Text: "acl_file: " + err.Error()}
	}
	acl, problems := parseACL(string(text), cfg.ACLFile)
	for name, account := range p.accounts {
		account.adopt(acl.users[name], acl.patterns)
	}
	for name := range acl.users {
		if p.accounts[name] == nil {
			p.strangers = append(p.strangers, name)
		}
	}
	slices.Sort(p.strangers)
	return problems.Err()
}

// underPrefix reports whether a topic, without a leading slash, lies under the gateway's prefix.
func (p *policy) underPrefix(bare string) bool {
	rest, ok := strings.CutPrefix(bare, p.prefix)
	return ok && (rest == "" || rest[0] == '/')
}
