package wire

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/txgate/txgate/queueside"
)

const (
	// MaxHeaderBytes bounds one message's properties and other fields together.
	MaxHeaderBytes = 32 << 10
	// MaxJSONDepth bounds the nesting of a JSON command, its body included.
	MaxJSONDepth = 256

	// A batch's list is sized by a guess that a body can inflate, so the guess
	// is bounded.
	maxOpsReserved = 128
)

var byteOrderMark = []byte("\ufeff")

// Malformed says why a command could not be parsed.
type Malformed struct {
	Refusal *queueside.Refusal
	// At is the faulty operation of a batch, from 1, or else zero.
	At int
	// Legible says that it is plainly a lone command with a bad or missing value:
	// its verb, keys and syntax are sound, and nothing hints at a transaction.
	Legible bool
}

// Parse reads a command in any spelling, and makes every check that needs no
// state. topicLevels is what follows the client's name in the topic. Bodies
// share the payload's bytes; strings do not.
//
// The command is never nil. If it is malformed, it holds only what could be
// salvaged of JSON, Verb, ID, Tx, Msg, Begin, User and Pass.
func Parse(topicLevels string, payload []byte) (*Command, *Malformed) {
	return ParseUpTo(math.MaxInt, topicLevels, payload)
}

// ParseUpTo is Parse that gives up on a batch of more operations, each of which
// takes far more memory than it took bytes.
func ParseUpTo(operations int, topicLevels string, payload []byte) (*Command, *Malformed) {
	c := new(Command)
	p := parser{cmd: c, maxOps: operations}
	p.start(&c.Operation)
	text := skipBlank(bytes.TrimPrefix(payload, byteOrderMark))
	switch {
	case strings.Trim(topicLevels, "/") != "":
		p.topicCommand([]byte(topicLevels), payload)
	case len(text) > 0 && text[0] == '{':
		p.jsonCommand(text)
	default:
		p.textCommand(text)
	}
	if c.Verb == Batch && len(c.Ops) == 0 {
		p.fail("the batch is empty; give its operations on the following lines, or in JSON as ops")
	}
	if p.malformed != nil {
		p.malformed.Legible = c.Verb != "" && !p.garbled && !p.seen.has(stepKeys)
		*c = Command{
			Operation: Operation{Verb: c.Verb},
			JSON:      c.JSON, ID: c.ID, Tx: c.Tx, Msg: c.Msg, Begin: c.Begin, User: c.User, Pass: c.Pass,
		}
	}
	return c, p.malformed
}

// parser collects the fields that a spelling finds. It keeps the first fault
// and goes on, so that the reply can still name its transaction.
type parser struct {
	cmd       *Command
	maxOps    int
	malformed *Malformed
	// garbled says that the damage could hide a tx.
	garbled bool
	scope
}

// scope is the command, or the operation of a batch, that is being read.
type scope struct {
	op      *Operation
	at      int
	grammar *grammar
	seen    keys
	// length is the value of len.
	length int
}

func (p *parser) start(op *Operation) {
	op.Message.Priority = queueside.DefaultPriority
	p.scope = scope{op: op, at: len(p.cmd.Ops)}
}

// startBatched adds an operation to the batch. The caller restores the scope.
func (p *parser) startBatched() {
	p.cmd.Ops = append(p.cmd.Ops, Operation{})
	if p.start(&p.cmd.Ops[len(p.cmd.Ops)-1]); len(p.cmd.Ops) > p.maxOps {
		p.refuse(queueside.LimitExceeded, "A batch has at most %d operations. Split it, or raise limits.operations.", p.maxOps)
	}
}

func (p *parser) fail(format string, args ...any) { p.refuse(queueside.BadCommand, format, args...) }

func (p *parser) refuse(code queueside.Code, format string, args ...any) {
	if p.malformed == nil {
		p.malformed = &Malformed{Refusal: queueside.Refuse(code, format, args...), At: p.at}
	}
}

func (p *parser) verb(name []byte) {
	g := grammarOf(name)
	switch {
	case p.at > 0 && (g == nil || !g.batched):
		p.fail("%s cannot be in a batch; use put, publish, multicast or call", shown(name))
	case g == nil && bytes.IndexByte(name, 0) >= 0:
		p.fail("the verb has zero bytes, as in UTF-16; send the command as UTF-8")
	case g == nil:
		p.fail("unknown verb %s; use put, publish, multicast, fragment, get, read, call, close, "+
			"begin, commit, backout, status or batch", shown(name))
	default:
		p.grammar, p.op.Verb = g, g.verb
	}
}

// field takes one key and its value. The key is keyOf(name).
func (p *parser) field(key keys, name []byte, v value) {
	// A lost space makes tx part of the value before it.
	p.garbled = p.garbled || key == 0 || !bodyKeys.has(key) && bytes.Contains(v.text, []byte("tx="))
	switch {
	case key == keyProperty:
		p.seen |= key
		p.property(name[len("p."):], v)
	case key == 0, jsonKeys.has(key) && !p.cmd.JSON, key == keyLen && (p.cmd.JSON || p.at == 0):
		p.unknownKey(name, v)
	case p.at > 0 && key.has(anyVerbKeys|stepKeys|keyMsg):
		p.fail("an operation in a batch takes no %s; remove it", key)
	case bodyKeys.has(key) && p.seen.has(bodyKeys):
		p.fail("two bodies, %s; give only one", strings.Replace((p.seen&bodyKeys|key).String(), " or ", " and ", 1))
	case p.seen.has(key):
		p.fail("repeated key %s; give it once", key)
		if key == keyTx && p.cmd.Tx.Text != string(v.text) {
			p.cmd.Tx = Name{} // Blaming the wrong one would let the other commit.
		}
	default:
		p.seen |= key
		p.set(key, v)
	}
}

func (p *parser) unknownKey(name []byte, v value) {
	switch {
	case p.malformed != nil:
	case bytes.EqualFold(name, []byte("from")):
		p.fail("the gateway sets from, and no sender can; remove it")
	case v.kind == bare && p.seen.has(keyPass):
		// It may be the rest of a password that holds a space.
		p.fail("unknown word after pass; write a space in a value as %%20")
	case v.kind == bare:
		p.fail("unknown key %s; check its spelling, and write a space in a value as %%20", shown(name))
	default:
		p.fail("unknown key %s; check its spelling, or send a property as p.<name>", shown(name))
	}
}

// check holds the fields that were seen against the verb's grammar.
func (p *parser) check() {
	g := p.grammar
	if g == nil {
		p.fail("no verb; start with one such as put, or in JSON give it as op")
	}
	if p.malformed != nil {
		return
	}
	switch extra := p.seen &^ (g.needs | g.oneOf | g.may | anyVerbKeys | keyOp); {
	case extra.has(keyMessageID) && g.may.has(messageKeys&^keySession):
		p.fail("the gateway sets message_id, and no sender can; remove it")
	case extra != 0:
		p.fail("%s takes no %s; remove it", g.verb, extra.first())
	case g.needs&^p.seen != 0:
		p.fail("%s needs %s; add it", g.verb, (g.needs &^ p.seen).first())
	case g.oneOf != 0 && (p.seen&g.oneOf).count() != 1:
		p.fail("%s needs %s; give exactly one", g.verb, g.oneOf)
	}
	p.checkMessage()
	if p.at == 0 {
		p.checkCommand()
	}
}

func (p *parser) checkCommand() {
	c := p.cmd
	operation, lone := p.grammar.may.has(keyQuiet), !p.seen.has(keyTx)
	switch {
	case p.seen.has(keyPass) && !p.seen.has(keyUser):
		p.fail("pass needs user; add it")
	case lone && c.Begin:
		p.fail("begin needs tx; name the transaction")
	case lone && p.seen.has(keyTimeout):
		p.fail("timeout needs tx; name the transaction, or use ttl to limit a message's life")
	case lone && c.Quiet && c.Verb != Fragment:
		p.fail("quiet needs tx, since only its reply confirms a lone command; remove quiet")
	case operation && !lone && c.Verb != Fragment && !p.seen.has(keyID):
		p.fail("%s with tx needs an id; add one that is new in this transaction", c.Verb)
	case c.Verb == Get && c.Quiet:
		p.fail("get may not be quiet, since its reply carries the message; remove quiet")
	case c.Verb == Get && p.seen.has(keyApp) && p.seen.has(keySession):
		p.fail("get with app takes no session; remove it")
	case c.Verb == Status && !p.seen.has(keyTx|keyMsg):
		p.fail("status needs tx or msg; add one")
	case c.Verb == Fragment:
		p.checkFragment()
	}
}

func (p *parser) checkFragment() {
	switch destinations := p.seen & destinationKeys; {
	case p.cmd.Part == 1 && destinations.count() != 1:
		p.fail("part 1 needs %s; give exactly one", destinationKeys)
	case p.cmd.Part > 1 && destinations != 0:
		p.fail("only part 1 takes %s; remove it", destinations.first())
	case p.op.Message.Retain && destinations != keyTopic:
		p.fail("retain needs topic; give both on part 1")
	}
}

func (p *parser) checkMessage() {
	m := &p.op.Message
	// A fragment's session may be on another part.
	if m.End && m.Session == "" && p.op.Verb != Fragment {
		p.fail("end needs session; name the session that it ends")
	}
	if m.HeaderSize() > MaxHeaderBytes {
		p.headerTooLarge()
	}
	if len(m.Props) < 2 {
		return
	}
	names := make([]string, 0, 16)
	for _, property := range m.Props {
		names = append(names, property.Name)
	}
	slices.Sort(names)
	for i := 1; i < len(names); i++ {
		if names[i] == names[i-1] {
			p.fail("repeated key %s; give it once", shown([]byte("p."+names[i])))
			return
		}
	}
}

func (p *parser) headerTooLarge() {
	p.refuse(queueside.TooLarge, "the properties and fields exceed %d bytes; move some into the body", MaxHeaderBytes)
}
