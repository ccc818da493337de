package transfer

import (
	"slices"
	"strings"

	"github.com/beevik/etree"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/soap"
)

const (
	// MaxHops bounds a path, and the gateways that one message passes through.
	MaxHops = 16
	// maxMailboxBytes has room for a gateway's identity and a remote's name.
	maxMailboxBytes = 2 * queueside.MaxNameBytes
)

// Hop is one link of a transfer's way.
type Hop struct {
	// User is the sender's login. Only the receiver of the link sets it.
	User string
	// Mailbox is where that sender collects acknowledgements, among the user's.
	Mailbox string
}

// Path is the hops of a transfer, from the first.
type Path []Hop

// Element builds the header.
func (p Path) Element() *etree.Element {
	e := nq.New("Path")
	for _, hop := range p {
		child := nq.Add(e, "Hop")
		if child.CreateAttr("Mailbox", hop.Mailbox); hop.User != "" {
			child.CreateAttr("User", hop.User)
		}
	}
	return e
}

// ReadPath reads an nq:Path. A nil element has no hops.
func ReadPath(e *etree.Element) (Path, *soap.Fault) {
	var p Path
	for child := range nq.Children(e, "Hop") {
		hop := Hop{User: soap.Unqualified.Attr(child, "User"), Mailbox: soap.Unqualified.Attr(child, "Mailbox")}
		if len(hop.User) > configs.MaxUserName || len(hop.Mailbox) > maxMailboxBytes {
			return nil, soap.Invalid("A Hop is too long. Give a Mailbox of up to %d bytes.", maxMailboxBytes)
		}
		if p = append(p, hop); len(p) > MaxHops {
			return nil, Unreachable("The transfer has passed more than %d gateways. Mend the routes that send it in a loop.", MaxHops)
		}
	}
	return p, nil
}

// Unreachable is the fault of a transfer that has no way to go on.
func Unreachable(format string, args ...any) *soap.Fault {
	return soap.Addressing10.Fault("DestinationUnreachable", format, args...)
}

var userEscapes = strings.NewReplacer("%", "%25", "/", "%2F")

// String names the users from the last hop to the first, as `from` begins.
func (p Path) String() string {
	users := make([]string, 0, len(p))
	for _, hop := range slices.Backward(p) {
		users = append(users, userEscapes.Replace(hop.User))
	}
	return strings.Join(users, "/")
}

var userUnescapes = strings.NewReplacer("%25", "%", "%2F", "/")

// UsersOf returns the users of the path, of so many hops, that begins a `from`.
func UsersOf(from string, hops int) []string {
	users := strings.SplitN(from, "/", hops+1)
	users = users[:min(hops, len(users))]
	for i, user := range users {
		users[i] = userUnescapes.Replace(user)
	}
	return users
}

// Encode appends the path to a record.
func (p Path) Encode(e *queueside.Encoder) {
	e.Uint(uint64(len(p)))
	for _, hop := range p {
		e.Text(hop.User)
		e.Text(hop.Mailbox)
	}
}

// DecodePath reads what Encode wrote.
func DecodePath(d *queueside.Decoder) (p Path) {
	for range d.Count() {
		p = append(p, Hop{User: d.Text(), Mailbox: d.Text()})
	}
	return p
}
