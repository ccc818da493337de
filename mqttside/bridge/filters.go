package bridge

import (
	"maps"
	"slices"
	"strings"

	"github.com/txgate/txgate/gateway/wire"
)

// subscriptions returns filters that cover the commands, and what capture needs.
// No two overlap, since a broker may send a copy for each that matches.
func subscriptions(prefix wire.Prefix, capture map[string]string) []string {
	wanted := append([]string{prefix.Commands("#", true), prefix.Commands("#", false)}, slices.Sorted(maps.Keys(capture))...)
	if len(capture) > 0 {
		wanted = append(wanted, markerTopic(prefix))
	}
	var filters []string
	for _, filter := range wanted {
		for i := 0; i < len(filters); i++ {
			if both, overlap := merge(filters[i], filter); overlap {
				filters, filter, i = slices.Delete(filters, i, i+1), both, -1
			}
		}
		filters = append(filters, filter)
	}
	return filters
}

// merge returns a filter that covers two, if some topic matches them both.
func merge(a, b string) (both string, overlap bool) {
	if strings.HasPrefix(a, "$") != strings.HasPrefix(b, "$") {
		return "", false // A leading wildcard does not match '$' [MQTT-4.7.2-1].
	}
	x, y := strings.Split(a, "/"), strings.Split(b, "/")
	var levels []string
	for i := range max(len(x), len(y)) {
		switch {
		case i < len(x) && x[i] == "#", i < len(y) && y[i] == "#":
			return strings.Join(append(levels, "#"), "/"), true
		case i >= min(len(x), len(y)):
			return "", false
		case x[i] == y[i]:
			levels = append(levels, x[i])
		case x[i] == "+" || y[i] == "+":
			levels = append(levels, "+")
		default:
			return "", false
		}
	}
	return strings.Join(levels, "/"), true
}
