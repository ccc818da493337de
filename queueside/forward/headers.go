package forward

import (
	"strings"

	"github.com/txgate/txgate/queueside"
)

// The headers for the fields that a broker may have no place for.
const (
	FromHeader    = "from"
	IDHeader      = "message_id"
	SessionHeader = "session"
	EndHeader     = "end"
)

// propertyMark goes before the name of a property that would otherwise pass for
// one of the gateway's headers, or instruct the broker.
const propertyMark = "p."

// Headers returns a message's properties under names that are safe at a broker,
// given those that it reserves. The values of a repeated name are joined by commas.
func Headers(msg *queueside.Message, reserved func(name string) bool) []queueside.Property {
	if len(msg.Props) == 0 {
		return nil
	}
	headers := make([]queueside.Property, 0, len(msg.Props))
	places := make(map[string]int, len(msg.Props))
	for _, p := range msg.Props {
		switch p.Name {
		case "", FromHeader, IDHeader, SessionHeader, EndHeader:
			p.Name = propertyMark + p.Name
		default:
			if reserved(p.Name) || strings.HasPrefix(p.Name, propertyMark) {
				p.Name = propertyMark + p.Name
			}
		}
		if at, repeated := places[p.Name]; repeated {
			headers[at].Value += "," + p.Value
		} else {
			places[p.Name], headers = len(headers), append(headers, p)
		}
	}
	return headers
}

// AddHeader gives a pulled message a broker's header, undoing Headers.
func AddHeader(msg *queueside.Message, name, value string) {
	switch {
	case name == SessionHeader:
		msg.Session = value
	case name == EndHeader && value == "true":
		msg.End = true
	default:
		name, value = strings.TrimPrefix(name, propertyMark), strings.ToValidUTF8(value, "\uFFFD")
		msg.Props = append(msg.Props, queueside.Property{Name: strings.ToValidUTF8(name, "\uFFFD"), Value: value})
	}
}

// Denied is the refusal of a destination for which the remote gives no right.
func Denied(remote string, to queueside.Destination) *queueside.Refusal {
	if to.Queue != "" {
		return queueside.Refuse(queueside.PutNotAllowed, "%s does not allow a put to %s. Ask for the right there.", remote, to.Queue)
	}
	return queueside.Refuse(queueside.PublishNotAllowed, "%s does not allow a publish to %s. Ask for the right there.", remote, to.Topic)
}

// BadLogin is the refusal of a login by the remote.
func BadLogin(remote, user string) *queueside.Refusal {
	return queueside.Refuse(queueside.NotAuthenticated, "%s refused the login of %s. Check the user and its password there.", remote, user)
}

// Oversize refuses a body over a remote's max_message.
func Oversize(remote string, limit int64) *queueside.Refusal {
	return queueside.Refuse(queueside.TooLarge, "%s takes at most %d bytes. Split it, or raise the limit there and max_message.", remote, limit)
}
