package broker

import (
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// matcher is section 4.7 of MQTT as a regular expression.
func matcher(filter string) func(topic string) bool {
	pattern := regexp.MustCompile("^" + strings.NewReplacer(`\+`, "[^/]*", "/#", "(/.*)?", "#", ".*").Replace(regexp.QuoteMeta(filter)) + "$")
	return func(topic string) bool {
		return pattern.MatchString(topic) && (topic[0] != '$' || !hasWildcard(filter[:1]))
	}
}

func TestIndexAgreesWithAModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	path := func(choices ...string) string {
		levels := make([]string, 1+random.IntN(3))
		for i := range levels {
			levels[i] = choices[random.IntN(len(choices))]
		}
		if text := strings.Join(levels, "/"); text != "" {
			return text
		}
		return "/"
	}
	type entry struct {
		sub     *subscription
		user    string
		matches func(string) bool
	}
	x, users := newIndex(), []string{"", "al", "bo"}
	var model []entry
	for range 3000 {
		if at := random.IntN(60); at < len(model) {
			x.remove(model[at].sub)
			model = slices.Delete(model, at, at+1)
		} else {
			filter := path("a", "b", "", "+", "+", "$SHARE")
			filter = []string{filter, filter, filter + "/#", "#"}[random.IntN(4)]
			e := entry{&subscription{filter: filter, group: []string{"", "g"}[random.IntN(2)]}, users[random.IntN(3)], matcher(filter)}
			x.add(scoped{user: e.user, text: filter}, e.sub)
			model = append(model, e)
		}

		user, topic, found := users[random.IntN(3)], path("a", "b", "", "$SHARE"), map[*subscription]int{}
		x.match(user, topic, func(f *filter) {
			list := slices.Clone(f.subscribers.list)
			for _, group := range f.groups {
				list = append(list, group.list...)
			}
			for _, sub := range list {
				found[sub]++
			}
		})
		for _, e := range model {
			if want := (e.user == "" || e.user == user) && e.matches(topic); want != (found[e.sub] == 1) || found[e.sub] > 1 {
				t.Fatalf("%q of %q was found %d times for %q of %q", e.sub.filter, e.user, found[e.sub], topic, user)
			}
			delete(found, e.sub)
		}
		if len(found) > 0 {
			t.Fatalf("%q found %d subscriptions that were removed", topic, len(found))
		}
	}
}
