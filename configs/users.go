package configs

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Anonymous is the user of every connection without a login.
const Anonymous = "anonymous"

// Rule is one pattern in a list of grants or denies.
type Rule struct {
	// Pattern is a name pattern or a topic filter, in which %u is the user's name.
	Pattern string
	// Line is where the config has it.
	Line int
}

// UnmarshalText reads the pattern.
func (r *Rule) UnmarshalText(text []byte) error {
	r.Pattern = string(text)
	return nil
}

// Rights lists the queues, topics and services that each right covers.
type Rights struct {
	Put       []Rule `yaml:"put"`
	Get       []Rule `yaml:"get"`
	Publish   []Rule `yaml:"publish"`
	Subscribe []Rule `yaml:"subscribe"`
	Call      []Rule `yaml:"call"`
}

func (r *Rights) check(_ *Config, at *spot) {
	each := func(key string, rules []Rule, check func(*spot, string)) {
		for i := range rules {
			here := at.key(key).item(i)
			rules[i].Line = here.line
			check(here, rules[i].Pattern)
		}
	}
	names := func(at *spot, pattern string) { checkNamePattern(at, strings.ReplaceAll(pattern, "%u", "USER")) }
	each("put", r.Put, names)
	each("get", r.Get, names)
	each("call", r.Call, names)
	each("publish", r.Publish, checkTopicRule)
	each("subscribe", r.Subscribe, checkTopicRule)
}

// checkTopicRule also refuses two slips that would leave a deny matching nothing.
func checkTopicRule(at *spot, filter string) {
	checkFilter(at, filter)
	if slices.Contains(strings.Split(filter, "/"), "*") {
		at.fail("* is not a wildcard in the topic filter %q; use + for one level, or # for all that follow", filter)
	}
	if strings.Contains(filter, "%c") {
		at.fail("%%c works only in an acl_file, since a device picks its own client id; use %%u, the user's name")
	}
}

// Role is a set of grants and denies that users share.
type Role struct {
	Rights `yaml:",inline"`
	// Deny beats every grant, from wherever it comes.
	Deny Rights `yaml:"deny"`
	// Admin opens the console and the API. It grants no queue, topic or service.
	Admin bool `yaml:"admin"`
}

// The decoder checks embedded sections itself, so Rights.check must not be promoted.
func (*Role) check(*Config, *spot) {}

// User is someone who may log in, with grants and denies of their own.
type User struct {
	// Password is a hash. Without one the user logs in by certificate, or by the password file.
	Password string   `yaml:"password"`
	Roles    []string `yaml:"roles"`
	Role     `yaml:",inline"`
	// Line is where the config has the user.
	Line int `yaml:"-"`
}

func (u *User) check(c *Config, at *spot) {
	u.Line = at.line
	if err := ValidUserName(at.name); err != nil {
		at.fail("%v", err)
	}
	c.checkRoles(at.key("roles"), u.Roles)
	switch password := at.key("password"); {
	case !password.given:
	case at.name == Anonymous:
		password.fail("this user stands for connections without a login; remove the password, or rename the user")
	default:
		if _, err := ParseHash(u.Password); err != nil {
			password.fail("%v; set it with \"txgate user passwd\"", err)
		}
	}
}

// MaxUserName is the longest user name, in bytes.
const MaxUserName = 255

// ValidUserName says what is wrong with a user's name, if anything.
func ValidUserName(name string) error {
	if name == "" || len(name) > MaxUserName || !utf8.ValidString(name) ||
		strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name) {
		return errors.New("the user's name is not valid; use 1 to 255 bytes of UTF-8, without control characters or outer spaces")
	}
	return nil
}

// PasswordFile is a file of users in Mosquitto's format.
type PasswordFile struct {
	Path string `yaml:"path" config:"path"`
	// Roles are given to every user in the file.
	Roles []string `yaml:"roles"`
}

// shorthand lets "password_file: passwd" stand for its path.
func (*PasswordFile) shorthand() string { return "path" }

func (p *PasswordFile) check(c *Config, at *spot) {
	if p.Path == "" {
		at.key("path").fail("is missing; name a file in Mosquitto's password format")
	}
	c.checkRoles(at.key("roles"), p.Roles)
}

func (c *Config) checkRoles(at *spot, roles []string) {
	for i, role := range roles {
		if c.Roles[role] == nil {
			at.item(i).fail("there is no role %q; %sdefine it under roles", role, suggest(role, slices.Collect(maps.Keys(c.Roles))))
		}
	}
}

// checkUser reports a user who cannot exist. The password file is not read here.
func (c *Config) checkUser(at *spot, name string) {
	if c.Users[name] == nil && c.PasswordFile == nil {
		at.fail("there is no user %q; %sdefine it under users", name, suggest(name, slices.Collect(maps.Keys(c.Users))))
	}
}

// IdleRules lists the grants and denies that name a queue or service that does
// not exist. They are allowed, but a misspelt deny protects nothing.
func (c *Config) IdleRules() Problems {
	var idle Problems
	visit := func(role *Role) {
		for _, rights := range []*Rights{&role.Rights, &role.Deny} {
			for _, rule := range slices.Concat(rights.Put, rights.Get) {
				_, _, local := c.Queue(rule.Pattern)
				if _, remote := c.QueueRemote(rule.Pattern); validName(rule.Pattern) && !local && !remote {
					idle.Add(Place{c.File, rule.Line}, "there is no queue %q; mend the rule, or declare the queue", rule.Pattern)
				}
			}
			for _, rule := range rights.Call {
				if validName(rule.Pattern) && c.Services[rule.Pattern] == nil {
					idle.Add(Place{c.File, rule.Line}, "there is no service %q; mend the rule, or declare the service", rule.Pattern)
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(c.Roles)) {
		visit(c.Roles[name])
	}
	for _, name := range slices.Sorted(maps.Keys(c.Users)) {
		visit(&c.Users[name].Role)
	}
	return idle
}
