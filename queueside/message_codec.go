package queueside

import "time"

// The bits that say which fields an encoded message has. They are part of the
// stored format.
const (
	hasProps = 1 << iota
	hasTopic
	hasHeaders
	hasSession
	hasTimes
	hasBlob
	hasExtra
	isEnd
	isRetained
	isUTF8
)

func bit(flag uint64, set bool) uint64 {
	if set {
		return flag
	}
	return 0
}

// Message appends a message.
func (e *Encoder) Message(m *Message) {
	flags := bit(hasProps, len(m.Props) > 0) | bit(hasTopic, m.Topic != "" || m.QoS != 0) |
		bit(hasHeaders, m.Type != "" || m.Corr != "" || m.ReplyTo != "" || m.ResponseTopic != "") |
		bit(hasSession, m.Session != "") |
		bit(hasTimes, m.Delay != 0 || m.TTL != 0 || m.Expires != 0 || m.Deliveries != 0) |
		bit(hasBlob, m.Large()) | bit(hasExtra, m.Extra != nil) |
		bit(isEnd, m.End) | bit(isRetained, m.Retain) | bit(isUTF8, m.UTF8)
	e.Uint(flags)
	*e = append(*e, m.ID[:]...)
	e.Text(m.From)
	e.Uint(uint64(m.Priority))
	e.Int(int64(m.Committed))
	if flags&hasProps != 0 {
		e.Uint(uint64(len(m.Props)))
		for _, p := range m.Props {
			e.Text(p.Name)
			e.Text(p.Value)
		}
	}
	if flags&hasTopic != 0 {
		e.Text(m.Topic)
		e.Uint(uint64(m.QoS))
	}
	if flags&hasHeaders != 0 {
		e.Text(m.Type)
		e.Text(m.Corr)
		e.Text(m.ReplyTo)
		e.Text(m.ResponseTopic)
	}
	if flags&hasSession != 0 {
		e.Text(m.Session)
	}
	if flags&hasTimes != 0 {
		e.Int(int64(m.Delay))
		e.Int(int64(m.TTL))
		e.Int(int64(m.Expires))
		e.Uint(uint64(m.Deliveries))
	}
	if x := m.Extra; x != nil {
		e.Text(x.Origin)
		e.Text(x.Reason)
		e.Text(x.DeadLetter)
		e.Text(x.To)
		e.Bool(x.More)
		e.Text(x.Verdict)
		e.Bytes(x.MQTT)
		e.Bytes(x.SOAP)
	}
	if m.Large() {
		*e = append(*e, m.Blob.ID[:]...)
		e.Int(m.Blob.Size)
	} else {
		e.Bytes(m.Body)
	}
}

// Message reads a message into m, whose body then shares the decoder's bytes.
func (d *Decoder) Message(m *Message) {
	flags := d.Uint()
	*m = Message{End: flags&isEnd != 0, Retain: flags&isRetained != 0, UTF8: flags&isUTF8 != 0}
	copy(m.ID[:], d.Raw(uint64(len(m.ID))))
	m.From, m.Priority, m.Committed = d.Text(), uint8(min(d.Uint(), MaxPriority)), Time(d.Int())
	if flags&hasProps != 0 {
		m.Props = make([]Property, d.Count())
		for i := range m.Props {
			m.Props[i] = Property{Name: d.Text(), Value: d.Text()}
		}
	}
	if flags&hasTopic != 0 {
		m.Topic, m.QoS = d.Text(), uint8(d.Uint())
	}
	if flags&hasHeaders != 0 {
		m.Type, m.Corr, m.ReplyTo, m.ResponseTopic = d.Text(), d.Text(), d.Text(), d.Text()
	}
	if flags&hasSession != 0 {
		m.Session = d.Text()
	}
	if flags&hasTimes != 0 {
		m.Delay, m.TTL = time.Duration(d.Int()), time.Duration(d.Int())
		m.Expires, m.Deliveries = Time(d.Int()), uint32(d.Uint())
	}
	if flags&hasExtra != 0 {
		m.Extra = &Extra{
			Origin: d.Text(), Reason: d.Text(), DeadLetter: d.Text(),
			To: d.Text(), More: d.Bool(), Verdict: d.Text(), MQTT: d.Bytes(), SOAP: d.Bytes(),
		}
	}
	if flags&hasBlob != 0 {
		copy(m.Blob.ID[:], d.Raw(uint64(len(m.Blob.ID))))
		m.Blob.Size = d.Int()
	} else {
		m.Body = d.Bytes()
	}
}

// EncodedSize is about what Encoder.Message appends, for sizing buffers.
func (m *Message) EncodedSize() int {
	size := 64 + m.HeaderSize()
	if !m.Large() {
		size += len(m.Body)
	}
	return size
}

// HeaderSize is the length of the text that senders set, apart from the body.
func (m *Message) HeaderSize() int {
	size := len(m.From) + len(m.Type) + len(m.Corr) + len(m.ReplyTo) + len(m.Session) + len(m.Topic) + len(m.ResponseTopic)
	for _, p := range m.Props {
		size += len(p.Name) + len(p.Value) + 2
	}
	return size
}
