package configs

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// AddUser returns the text of the config at path with one more entry under users.
// Like the other edits, it changes no other byte, and checks the result.
func AddUser(text []byte, path, name string, user *User) ([]byte, error) {
	return editUser(text, path, name, &user.Password, func(s source, root *yaml.Node) string {
		entry := &draft{key: quote(name), inside: draftUser(user)}
		if key, users := findKey(root, "users"); users != nil {
			return s.insert(key, users, entry)
		}
		return s.insert(nil, root, &draft{key: "users", inside: []*draft{entry}})
	})
}

// SetPassword returns the text of the config with another hash for one of its users.
func SetPassword(text []byte, path, name string, hash Hash) ([]byte, error) {
	return editUser(text, path, name, &hash.text, func(s source, root *yaml.Node) string {
		_, users := findKey(root, "users")
		key, user := findKey(users, name)
		_, old := findKey(user, "password")
		switch {
		case user == nil:
			return string(s)
		case old == nil:
			return s.insert(key, user, &draft{key: "password", value: strconv.Quote(hash.text)})
		case old.Kind != yaml.ScalarNode || strings.Contains(old.Value, "${"):
			return string(s)
		}
		start := s.offset(old)
		return string(s[:start]) + strings.Replace(string(s[start:]), old.Value, hash.text, 1)
	})
}

// RemoveUser returns the text of the config without one of its users.
func RemoveUser(text []byte, path, name string) ([]byte, error) {
	return editUser(text, path, name, nil, func(s source, root *yaml.Node) string {
		_, users := findKey(root, "users")
		if key, _ := findKey(users, name); key != nil {
			return s.remove(users, key)
		}
		return string(s)
	})
}

// editUser applies a change that is to leave the user with that hash, or gone
// if it is nil. Anchors and variables can defeat an edit of the text, so it
// makes sure that this happened, and to nobody else.
func editUser(text []byte, path, name string, hash *string, change func(s source, root *yaml.Node) string) ([]byte, error) {
	before, err := ParseAccess(text, path)
	if err != nil {
		return nil, err
	}
	root, err := parseYAML(text, path)
	if err != nil {
		return nil, err
	}
	edited := []byte(change(source(text), root))
	want := hashesOf(before)
	if delete(want, name); hash != nil {
		want[name] = *hash
	}
	if _, err := parseYAML(edited, path); err == nil {
		after, err := ParseAccess(edited, path)
		if err != nil {
			return nil, fmt.Errorf("nothing was changed, because the result would be wrong:\n%w", err)
		}
		if maps.Equal(hashesOf(after), want) {
			return edited, nil
		}
	}
	return nil, Problem{before.Place("users"), fmt.Sprintf(
		"users: the entry of %q cannot be changed on its own, as with an anchor, alias or ${NAME}; edit it by hand", name)}
}

func hashesOf(c *Config) map[string]string {
	hashes := make(map[string]string, len(c.Users))
	for name, user := range c.Users {
		hashes[name] = user.Password
	}
	return hashes
}

// findKey returns nils unless mapping is one, and has the key.
func findKey(mapping *yaml.Node, name string) (key, value *yaml.Node) {
	if mapping != nil && mapping.Kind == yaml.MappingNode {
		for pair := range slices.Chunk(mapping.Content, 2) {
			if pair[0].Value == name {
				return pair[0], pair[1]
			}
		}
	}
	return nil, nil
}

func draftUser(user *User) (settings []*draft) {
	if user.Password != "" {
		settings = append(settings, &draft{key: "password", value: strconv.Quote(user.Password)})
	}
	settings = appendList(settings, "roles", user.Roles)
	settings = append(settings, draftRights(&user.Rights)...)
	if denies := draftRights(&user.Deny); denies != nil {
		settings = append(settings, &draft{key: "deny", inside: denies})
	}
	if user.Admin {
		settings = append(settings, &draft{key: "admin", value: "true"})
	}
	return settings
}

func draftRights(r *Rights) (settings []*draft) {
	add := func(key string, rules []Rule) {
		var patterns []string
		for _, rule := range rules {
			patterns = append(patterns, rule.Pattern)
		}
		settings = appendList(settings, key, patterns)
	}
	add("put", r.Put)
	add("get", r.Get)
	add("publish", r.Publish)
	add("subscribe", r.Subscribe)
	add("call", r.Call)
	return settings
}

func appendList(settings []*draft, key string, values []string) []*draft {
	if len(values) == 0 {
		return settings
	}
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = quote(strings.ReplaceAll(value, "${", "$${"))
	}
	return append(settings, &draft{key: key, value: "[" + strings.Join(quoted, ", ") + "]"})
}

// quote leaves bare only what YAML cannot misread. Go's escapes are also YAML's.
func quote(text string) string {
	if bare := (yaml.Node{Kind: yaml.ScalarNode, Value: text}); validName(text) && text[0] > '9' && bare.ShortTag() == "!!str" {
		return text
	}
	return strconv.Quote(text)
}
