package soap

import (
	"context"

	"github.com/txgate/txgate/gateway"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// searchPage and searchBytes bound what one job looks at and reads.
	searchPage  = 64
	searchBytes = 1 << 20
	// keptVerdicts bounds a search's memory of what its filter said.
	keptVerdicts = 100_000
)

// search looks for a free session that suits a listener. A filter is a user's
// own program, so it runs between jobs and never on the writer.
type search struct {
	d      *Door
	ctx    context.Context
	cursor string
	// verdicts are the filter's, by a session's first message.
	verdicts map[queueside.ID]bool
}

// finding is where a step of a search has got to.
type finding struct {
	// between is set if the search is not over: call it, then step again.
	between func()
	// any says that there is a session, or else messages that are in none. first
	// then tells it from an earlier finding, and more that there are others.
	any, more bool
	session   string
	first     queueside.ID
	// long says that it found nothing in several pages.
	long bool
}

func (s *search) step(tx *manager.Tx, l *listener) (f finding) {
	page, filtered := tx.FreeSessions(l.queue, s.cursor, searchPage), l.filter.XML != ""
	var untested []*queueside.Message
	for i := range page {
		first := &page[i].First
		matches, tested := s.verdicts[first.ID]
		switch {
		case !l.volatile && soap.NoteOf(first).Volatile:
		case filtered && !tested && first.Size() <= int64(s.d.settings.MaxDocument):
			untested = append(untested, first)
		case filtered && !matches:
		case f.any:
			f.more = true
		default:
			f.any, f.session, f.first = true, page[i].Name, first.ID
		}
	}
	switch {
	case f.any:
	case len(untested) > 0:
		return finding{between: s.test(tx, l, untested)}
	case len(page) == searchPage:
		s.cursor = page[searchPage-1].Cursor
		return finding{between: func() {}}
	default:
		// Messages in no session cannot be picked, so a listener with a filter gets none.
		f.any, f.long = !filtered && tx.ReadyOutsideSessions(l.queue) > 0, s.cursor != ""
	}
	s.cursor = ""
	return f
}

// test reads some of the messages, and returns what runs the filter on them.
func (s *search) test(tx *manager.Tx, l *listener, messages []*queueside.Message) func() {
	var read []queueside.Message
	for size := 0; len(read) < len(messages) && size < searchBytes; {
		msg := *messages[len(read)]
		msg.Body = tx.ReadBody(&msg, 0, int(msg.Size()))
		read, size = append(read, msg), size+len(msg.Body)
	}
	return func() {
		if s.verdicts == nil || len(s.verdicts) > keptVerdicts {
			s.verdicts = map[queueside.ID]bool{}
		}
		for i := 0; i < len(read) && s.ctx.Err() == nil; i++ {
			matches, err := l.filter.Matches(read[i].Body, read[i].Type)
			if s.verdicts[read[i].ID] = matches; err != nil {
				refusal := queueside.Refuse(queueside.BadCommand, "The filter failed on message %s: %v. Listen with a simpler one.", read[i].ID, err)
				s.d.g.Refused(gateway.Refused{User: l.user, What: "session of " + l.queue, Refusal: refusal})
			}
		}
	}
}
