package mqtttest

import (
	"bytes"
	"fmt"
	"io"

	"github.com/eclipse/paho.golang/packets"
	old "github.com/eclipse/paho.mqtt.golang/packets"
)

// Encode returns a client's packets as a protocol level has them.
func Encode(level byte, list ...packets.Packet) []byte {
	var out bytes.Buffer
	for _, pk := range list {
		var err error
		if level == 5 {
			_, err = pk.WriteTo(&out)
		} else {
			err = downgrade(pk).Write(&out)
		}
		if err != nil {
			panic(err)
		}
	}
	return out.Bytes()
}

// Decode reads one packet of a broker.
func Decode(level byte, input io.Reader) (packets.Packet, error) {
	if level != 5 {
		pk, err := old.ReadPacket(input)
		if err != nil {
			return nil, err
		}
		return upgrade(pk), nil
	}
	pk, err := packets.ReadPacket(input)
	if err != nil {
		return nil, err
	}
	return pk.Content, nil
}

func downgrade(pk packets.Packet) old.ControlPacket {
	header := func(kind byte) old.FixedHeader { return old.FixedHeader{MessageType: kind} }
	flagged := func(kind byte) old.FixedHeader { return old.FixedHeader{MessageType: kind, Qos: 1} }
	switch p := pk.(type) {
	case *packets.Connect:
		return &old.ConnectPacket{
			FixedHeader: header(old.Connect), ProtocolName: p.ProtocolName, ProtocolVersion: p.ProtocolVersion,
			ClientIdentifier: p.ClientID, CleanSession: p.CleanStart, Keepalive: p.KeepAlive,
			WillFlag: p.WillFlag, WillQos: p.WillQOS, WillRetain: p.WillRetain, WillTopic: p.WillTopic, WillMessage: p.WillMessage,
			UsernameFlag: p.UsernameFlag, Username: p.Username, PasswordFlag: p.PasswordFlag, Password: p.Password,
		}
	case *packets.Publish:
		return &old.PublishPacket{
			FixedHeader: old.FixedHeader{MessageType: old.Publish, Qos: p.QoS, Dup: p.Duplicate, Retain: p.Retain},
			TopicName:   p.Topic, MessageID: p.PacketID, Payload: p.Payload,
		}
	case *packets.Puback:
		return &old.PubackPacket{FixedHeader: header(old.Puback), MessageID: p.PacketID}
	case *packets.Pubrec:
		return &old.PubrecPacket{FixedHeader: header(old.Pubrec), MessageID: p.PacketID}
	case *packets.Pubrel:
		return &old.PubrelPacket{FixedHeader: flagged(old.Pubrel), MessageID: p.PacketID}
	case *packets.Pubcomp:
		return &old.PubcompPacket{FixedHeader: header(old.Pubcomp), MessageID: p.PacketID}
	case *packets.Subscribe:
		s := &old.SubscribePacket{FixedHeader: flagged(old.Subscribe), MessageID: p.PacketID}
		for _, options := range p.Subscriptions {
			s.Topics, s.Qoss = append(s.Topics, options.Topic), append(s.Qoss, options.QoS)
		}
		return s
	case *packets.Unsubscribe:
		return &old.UnsubscribePacket{FixedHeader: flagged(old.Unsubscribe), MessageID: p.PacketID, Topics: p.Topics}
	case *packets.Pingreq:
		return old.NewControlPacket(old.Pingreq)
	case *packets.Disconnect:
		return old.NewControlPacket(old.Disconnect)
	}
	panic(fmt.Sprintf("no client sends %T before MQTT 5", pk))
}

func upgrade(pk old.ControlPacket) packets.Packet {
	none := &packets.Properties{}
	switch p := pk.(type) {
	case *old.ConnackPacket:
		return &packets.Connack{ReasonCode: p.ReturnCode, SessionPresent: p.SessionPresent, Properties: none}
	case *old.PublishPacket:
		return &packets.Publish{Topic: p.TopicName, Payload: p.Payload, PacketID: p.MessageID, QoS: p.Qos, Duplicate: p.Dup, Retain: p.Retain, Properties: none}
	case *old.PubackPacket:
		return &packets.Puback{PacketID: p.MessageID, Properties: none}
	case *old.PubrecPacket:
		return &packets.Pubrec{PacketID: p.MessageID, Properties: none}
	case *old.PubrelPacket:
		return &packets.Pubrel{PacketID: p.MessageID, Properties: none}
	case *old.PubcompPacket:
		return &packets.Pubcomp{PacketID: p.MessageID, Properties: none}
	case *old.SubackPacket:
		return &packets.Suback{PacketID: p.MessageID, Reasons: p.ReturnCodes, Properties: none}
	case *old.UnsubackPacket:
		return &packets.Unsuback{PacketID: p.MessageID, Properties: none}
	case *old.PingrespPacket:
		return &packets.Pingresp{}
	}
	return &packets.Disconnect{Properties: none} // A broker may send none of the rest.
}
