package assemble

import (
	"cmp"
	"slices"

	"github.com/txgate/txgate/queueside"
)

// Merge lays a later part's fields over those of the parts before it. Priority
// counts only if the part gave one.
func Merge(whole, part *queueside.Message, hasPriority bool) {
	whole.Type = cmp.Or(part.Type, whole.Type)
	whole.Corr = cmp.Or(part.Corr, whole.Corr)
	whole.ReplyTo = cmp.Or(part.ReplyTo, whole.ReplyTo)
	whole.Session = cmp.Or(part.Session, whole.Session)
	whole.Delay = cmp.Or(part.Delay, whole.Delay)
	whole.TTL = cmp.Or(part.TTL, whole.TTL)
	whole.End = whole.End || part.End
	whole.Retain = whole.Retain || part.Retain
	if hasPriority {
		whole.Priority = part.Priority
	}
	if len(part.Props) == 0 {
		return
	}
	given := make(map[string]bool, len(part.Props))
	for _, p := range part.Props {
		given[p.Name] = true
	}
	whole.Props = slices.DeleteFunc(whole.Props, func(p queueside.Property) bool { return given[p.Name] })
	whole.Props = append(whole.Props, part.Props...)
}

// HasFields reports whether Merge would take anything from a part.
func HasFields(part *queueside.Message, hasPriority bool) bool {
	return hasPriority || len(part.Props) > 0 || part.End || part.Retain || part.Delay != 0 || part.TTL != 0 ||
		part.Type != "" || part.Corr != "" || part.ReplyTo != "" || part.Session != ""
}
