package broker

import (
	"cmp"
	"encoding/hex"
	"strings"

	mochi "github.com/mochi-mqtt/server/v2"
	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/queueside"
)

const (
	// cachedTopicBytes bounds the topics whose wildcard matches are remembered.
	cachedTopicBytes = 4 << 20
	// wildcardLevels bounds the depth of mochi's tree, where each level takes
	// several maps, and a walk takes the square of its length.
	wildcardLevels = 64
)

// scoped is a filter or a topic. Those under the responses topic have a user, so
// that a reply never costs a look at other users' subscriptions.
type scoped struct{ user, text string }

// path is the name in mochi's tree. Its first level also keeps mochi from
// reading $share, which it does in any letter case.
func (s scoped) path() string { return "u" + hex.EncodeToString([]byte(s.user)) + "/" + s.text }

// filter is all the subscriptions to one topic filter.
type filter struct {
	name        scoped
	subscribers members
	groups      map[string]*members
}

type members struct {
	list []*subscription
	// turn is the member of a group that got the latest message.
	turn int
	// round is that message's audience.
	round uint64
}

// index finds the filters that match a topic.
type index struct {
	exact map[scoped]*filter
	// wild is by path, and tree has each of its filters once.
	wild map[string]*filter
	tree *mochi.TopicsIndex
	// matches spares most lookups in the tree, which allocate several maps each.
	matches    map[scoped][]*filter
	matchBytes int
}

func newIndex() *index {
	return &index{exact: map[scoped]*filter{}, wild: map[string]*filter{}, tree: mochi.NewTopicsIndex()}
}

func hasWildcard(filter string) bool { return strings.ContainsAny(filter, "+#") }

// treePaths adds a/+ for a/+/#, since mochi does not match that against a/b.
func treePaths(path string) []string {
	if strings.HasSuffix(path, "+/#") {
		return []string{path, strings.TrimSuffix(path, "/#")}
	}
	return []string{path}
}

func (x *index) filterFor(name scoped) *filter {
	if !hasWildcard(name.text) {
		if x.exact[name] == nil {
			x.exact[name] = &filter{name: name}
		}
		return x.exact[name]
	}
	path := name.path()
	if x.wild[path] == nil {
		x.wild[path], x.matches = &filter{name: name}, nil
		for _, at := range treePaths(path) {
			x.tree.Subscribe(path, packets.Subscription{Filter: at})
		}
	}
	return x.wild[path]
}

// group returns the members of a shared subscription to ordinary topics, or nil.
func (x *index) group(sub *subscription) *members {
	name := scoped{text: sub.filter}
	if f := cmp.Or(x.exact[name], x.wild[name.path()]); f != nil {
		return f.groups[sub.group]
	}
	return nil
}

func (x *index) add(name scoped, sub *subscription) {
	f := x.filterFor(name)
	if sub.group != "" && f.groups[sub.group] == nil {
		if f.groups == nil {
			f.groups = map[string]*members{}
		}
		f.groups[sub.group] = &members{}
	}
	m := f.membersOf(sub)
	sub.indexed, sub.place, m.list = f, len(m.list), append(m.list, sub)
}

func (f *filter) membersOf(sub *subscription) *members {
	if sub.group == "" {
		return &f.subscribers
	}
	return f.groups[sub.group]
}

func (x *index) remove(sub *subscription) {
	f := sub.indexed
	m := f.membersOf(sub)
	last := len(m.list) - 1
	m.list[sub.place], m.list[last].place = m.list[last], sub.place
	m.list[last], m.list = nil, m.list[:last]
	if last == 0 {
		delete(f.groups, sub.group)
	}
	switch {
	case len(f.subscribers.list)+len(f.groups) > 0:
	case hasWildcard(f.name.text):
		path := f.name.path()
		for _, at := range treePaths(path) {
			x.tree.Unsubscribe(at, path)
		}
		delete(x.wild, path)
		x.matches = nil
	default:
		delete(x.exact, f.name)
	}
}

// match visits the filters of a topic: everyone's, and the user's own if one is named.
func (x *index) match(user, topic string, visit func(*filter)) {
	name := scoped{user: user, text: topic}
	if f := x.exact[name]; f != nil {
		visit(f)
	}
	if len(x.wild) > 0 {
		for _, f := range x.wildMatches(name) {
			visit(f)
		}
	}
	if user != "" {
		x.match("", topic, visit)
	}
}

func (x *index) wildMatches(topic scoped) []*filter {
	found, cached := x.matches[topic]
	if cached {
		return found
	}
	for path := range x.tree.Subscribers(topic.path()).Subscriptions {
		// Below its first level, the tree cannot know that # leaves out $SYS.
		if f := x.wild[path]; queueside.TopicMatches(f.name.text, topic.text) {
			found = append(found, f)
		}
	}
	if x.matches == nil || x.matchBytes > cachedTopicBytes {
		x.matches, x.matchBytes = map[scoped][]*filter{}, 0
	}
	const entryBytes, pointerBytes = 64, 8
	x.matchBytes += entryBytes + len(topic.text) + pointerBytes*len(found)
	x.matches[scoped{user: topic.user, text: strings.Clone(topic.text)}] = found
	return found
}
