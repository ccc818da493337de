package broker

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"strings"

	"github.com/mochi-mqtt/server/v2/packets"

	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
	"github.com/txgate/txgate/queueside/manager"
)

// What the broker tells an MQTT 5 client that it may use.
const (
	receiveMaximum = 1024
	topicAliases   = 64
)

// rejection is why a CONNECT is refused.
type rejection struct {
	code    packets.Code
	what    string
	refusal *queueside.Refusal
}

func reject(code packets.Code, kind queueside.Code, format string, args ...any) *rejection {
	return &rejection{code: code, what: "connection", refusal: queueside.Refuse(kind, format, args...)}
}

// connect answers a CONNECT, and returns when the answer is on its way.
func (r *reader) connect(pk *packets.Packet, certName string) {
	c := r.c
	job := &connectJob{c: c, fresh: pk.Connect.Clean, wantsResponseInfo: pk.Properties.RequestResponseInfo == 1, done: make(chan struct{}, 1)}
	no := job.readTerms(pk)
	if no == nil {
		no = c.logIn(&pk.Connect, certName)
	}
	if no == nil && pk.Connect.WillFlag {
		job.will, no = c.checkWill(&pk.Connect)
	}
	if no != nil {
		s := newSegment(0)
		c.refuseConnection(no, s.packets)
		c.out.send(&heldOutput{segments: []segment{s}, last: true}, false)
		return
	}
	r.silence = seconds(uint32(pk.Connect.Keepalive)) * 3 / 2 // [MQTT-3.1.2-22]
	c.b.gateway.Manager.Submit(job)
	<-job.done
}

// connectJob gives a connection its session.
type connectJob struct {
	c *conn
	// fresh discards any earlier session. assigned says that the broker chose the id.
	fresh, assigned, wantsResponseInfo bool
	expiry                             uint32
	will                               *will
	done                               chan struct{}
}

func (j *connectJob) readTerms(pk *packets.Packet) *rejection {
	c, p := j.c, &pk.Properties
	if level := pk.ProtocolVersion &^ bridgeLevel; level != pk.ProtocolVersion && level < mqtt5 {
		c.bridge, pk.ProtocolVersion = true, level
	}
	c.version, c.name.client = pk.ProtocolVersion, strings.Clone(pk.Connect.ClientIdentifier)
	c.receiveMaximum, c.maxPacket = int(p.ReceiveMaximum), int(min(p.MaximumPacketSize, maxRemaining))
	c.wantsReasons = !p.RequestProblemInfoFlag || p.RequestProblemInfo == 1
	if j.expiry = p.SessionExpiryInterval; c.version != mqtt5 && !j.fresh {
		j.expiry = neverExpires
	}

	switch code := validateConnect(*pk); {
	case code == packets.ErrProtocolViolationProtocolVersion:
		return reject(packets.ErrUnsupportedProtocolVersion, queueside.Unsupported, "Protocol level %d is unknown. Use MQTT 3.1, 3.1.1 or 5.", c.version)
	case code != packets.CodeSuccess:
		return reject(code, queueside.BadCommand, "The CONNECT is not valid (%s). Check the client.", code.Reason)
	case p.AuthenticationMethod != "":
		return reject(packets.ErrBadAuthenticationMethod, queueside.Unsupported, "There are no authentication methods. Use a password or a certificate.")
	case len(c.name.client) > queueside.MaxNameBytes:
		c.name.client = c.name.client[:queueside.MaxNameBytes]
		return reject(packets.ErrClientIdentifierNotValid, queueside.BadCommand, "The client id is too long. Use at most %d bytes.", queueside.MaxNameBytes)
	case c.name.client == "" && c.version != mqtt5 && !j.fresh: // [MQTT-3.1.3-8]
		return reject(packets.ErrClientIdentifierNotValid, queueside.BadCommand, "A persistent session needs a client id. Give one.")
	case c.name.client == "":
		c.name.client, j.assigned = "auto-"+queueside.NewID().String(), true
	}
	return nil
}

func validateConnect(pk packets.Packet) packets.Code {
	// mochi refuses an empty will and an empty password, which MQTT allows.
	pk.Connect.WillPayload, pk.Connect.PasswordFlag = []byte{0}, len(pk.Connect.Password) > 0
	if !pk.Connect.WillFlag && pk.Connect.WillQos != 0 {
		return packets.ErrProtocolViolationQosOutOfRange
	}
	return pk.ConnectValidate()
}

func (c *conn) logIn(p *packets.ConnectParams, certName string) *rejection {
	ctx, cancel := context.WithTimeout(c.b.ctx, c.b.timeouts.login)
	defer cancel()
	credentials := access.Credentials{
		User: string(p.Username), Password: string(p.Password), CertName: certName, Address: c.sender.Address, ClientID: c.name.client,
	}
	principal, err := c.b.gateway.Login(ctx, credentials)
	if err == nil {
		c.sender.Principal, c.sender.Password, c.name.user = principal, credentials.Password, principal.Name()
		return nil
	}
	c.name.user = credentials.User[:min(len(credentials.User), queueside.MaxNameBytes)]
	var no *rejection
	switch {
	case !errors.Is(err, access.ErrBadLogin):
		no = reject(packets.ErrServerBusy, queueside.Unavailable, "The password was not checked: %v.", err)
	case certName != "":
		c.name.user = certName
		no = reject(packets.ErrNotAuthorized, queueside.NotAuthenticated, "The certificate's Common Name is not a user. Add it to users.")
	case credentials.User == "":
		no = reject(packets.ErrNotAuthorized, queueside.NotAuthenticated, "There is no anonymous user. Give a user name and password.")
	default:
		no = reject(packets.ErrBadUsernameOrPassword, queueside.NotAuthenticated, "Unknown user or wrong password. Check both.")
	}
	no.what = "login"
	return no
}

// refuseConnection reports a rejection, and encodes its CONNACK.
func (c *conn) refuseConnection(no *rejection, out *bytes.Buffer) {
	c.refused(no.what, no.refusal)
	pk := c.packet(packets.Connack, no.refusal.Error(), 0)
	switch code := no.code.Code; {
	case c.version == mqtt5:
		pk.ReasonCode = code
	case code == packets.ErrProtocolViolation.Code:
		return // Before MQTT 5 it has no answer [MQTT-3.1.4-1].
	case code == packets.ErrUnsupportedProtocolVersion.Code:
		pk.ReasonCode = packets.Err3UnsupportedProtocolVersion.Code
	case code == packets.ErrClientIdentifierNotValid.Code:
		pk.ReasonCode = packets.Err3ClientIdentifierNotValid.Code
	case code == packets.ErrBadUsernameOrPassword.Code:
		pk.ReasonCode = packets.ErrMalformedUsernameOrPassword.Code
	case code == packets.ErrServerBusy.Code, code == packets.ErrServerUnavailable.Code, code == packets.ErrQuotaExceeded.Code:
		pk.ReasonCode = packets.Err3ServerUnavailable.Code
	default:
		pk.ReasonCode = packets.Err3NotAuthorized.Code
	}
	_ = pk.ConnackEncode(out)
}

func (j *connectJob) Run(tx *manager.Tx) {
	c, b := j.c, j.c.b
	c.touch(tx)
	// After the release, since a PINGRESP must not pass the CONNACK.
	tx.After(j.finish)
	if no := j.checkLimits(); no != nil {
		c.refuseConnection(no, c.nextPacket(tx))
		c.held.last = true
		return
	}
	s := b.takeOver(tx, c.name, j.fresh)
	resumed := s != nil
	if !resumed {
		s = b.addSession(c.name)
		s.queue = backlogName(c.name)
	}
	tx.MoveTimer(&s.timerAt, 0, c.name.key())
	s.record = record{
		queue: s.queue, expiry: j.expiry, will: j.will,
		gateway: tx.Gateway(), connection: queueside.NewID(), address: c.sender.Address, version: c.version, since: tx.Now(),
	}
	s.save(tx, !resumed)
	s.conn, c.session, b.online[c] = c, s, struct{}{}
	b.count(c.name.user, usage{connections: 1})
	c.admitted.Store(true)
	j.sendConnack(tx, resumed)
	if resumed {
		c.resume(tx)
	} else if b.shared {
		tx.Watch(s.queue, c)
	}
}

func (j *connectJob) Done(err error) {
	if err != nil {
		j.c.abort()
		j.finish(err)
	}
}

// finish lets the reader go on. A group that fails may call it twice.
func (j *connectJob) finish(error) {
	select {
	case j.done <- struct{}{}:
	default:
	}
}

// checkLimits lets a client take over its own session at any limit.
func (j *connectJob) checkLimits() *rejection {
	c, b := j.c, j.c.b
	old, used := b.sessions[c.name], b.users[c.name.user]
	full := func(what string, limit int) *rejection {
		return reject(packets.ErrQuotaExceeded, queueside.LimitExceeded, "The limit of %d is reached. Try again later, or raise limits.%s.", limit, what)
	}
	switch {
	case b.ctx.Err() != nil || c.deaf.Load():
		return reject(packets.ErrServerUnavailable, queueside.Unavailable, "The gateway is stopping. Connect again.")
	case !c.sender.Principal.Valid():
		return reject(packets.ErrNotAuthorized, queueside.NotAuthenticated, "The user has just changed. Log in again.")
	case old != nil && old.conn != nil:
		return nil
	case len(b.online) >= b.limits.Connections:
		return full("connections", b.limits.Connections)
	case used.connections >= b.limits.UserConnections:
		return full("user_connections", b.limits.UserConnections)
	case old == nil && used.sessions >= b.limits.UserSessions:
		return full("user_sessions", b.limits.UserSessions)
	}
	return nil
}

func (j *connectJob) sendConnack(tx *manager.Tx, resumed bool) {
	c := j.c
	pk := c.packet(packets.Connack, "", 0)
	pk.SessionPresent = resumed && c.version != mqtt31
	pk.Properties = packets.Properties{ReceiveMaximum: receiveMaximum, TopicAliasMaximum: topicAliases, MaximumPacketSize: uint32(c.b.limits.Packet)}
	if j.assigned {
		pk.Properties.AssignedClientID = c.name.client
	}
	if topic := c.b.gateway.Prefix.Responses(c.name.client, true); j.wantsResponseInfo && queueside.ValidTopic(topic) {
		pk.Mods.AllowResponseInfo, pk.Properties.ResponseInfo = true, topic
	}
	_ = pk.ConnackEncode(c.nextPacket(tx))
}

// resume takes up a stored session where its last connection left it.
func (c *conn) resume(tx *manager.Tx) {
	s := c.session
	tx.Each(queueside.Prefix(receipts(s.queue)).Keys(), func(r queueside.Record) { c.noteReceived(uint16(queueside.KeyNumber(r.Key))) })
	// A late PUBACK that was meant for that connection must not match a new message.
	c.flights.lastID = uint16(rand.Uint32())
	c.reloadFlights(tx)
	c.behind = true
	tx.Watch(s.queue, c)
	for _, sub := range s.subscriptions {
		if sub.replayFrom != "" {
			c.replays = append(c.replays, sub)
		}
	}
	c.resumeConsumers(tx)
	c.pump(tx)
}
