package storage_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"

	"github.com/eclipse/paho.mqtt.golang/packets"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// This file is what the sample stores hold. A released sample never changes, so
// neither may what the find functions want of it.

const everyField = "type=text/plain corr=42 reply_to=answers priority=7 p.colour=green"

var largeBody = numbered(1, 70<<10)

func (s *site) leaveMessages() {
	d := s.Device("till")
	for _, command := range []string{
		"put id=1 queue=orders body=plain",
		"put id=2 queue=orders ttl=1h " + everyField + " body=urgent",
		"multicast id=3 queues=files,copies body=" + largeBody,
		"put id=4 queue=later delay=1h body=delayed",
		"batch id=5\nput queue=tables session=t7 body=soup\nput queue=tables session=t7 end body=bill",
		"batch id=6\nput queue=jobs body=taken\nput queue=jobs body=returned",
		"put id=7 queue=unread ttl=1ms body=expired",
		"publish id=8 topic=state retain body=open",
		"publish id=firmware topic=firmware retain body=" + largeBody,
		"put id=9 queue=hub.orders body=for the hub",
		"call id=10 service=echo app=A body=answer",
	} {
		d.Expect(command, "ok state=committed")
	}
	for tx, source := range map[string]string{"dead": "queue=dead", "answer": "app=A"} {
		d.Expect("get begin id=1 wait=30s tx="+tx+" "+source, "ok count=1")
		d.Expect("backout tx="+tx, "ok")
	}
}

func (s *site) findMessages() {
	t, d := s.t, s.Device("till")
	d.Expect("put id=1 queue=orders body=plain", "ok duplicate=true")
	d.Expect("status tx=dead", "ok state=backed_out")
	if first := d.Take("orders"); !first.Has("from=anonymous "+everyField) || first.Body() != "urgent" {
		t.Errorf("the first order is %s", first)
	}
	wantBodies(t, d.Drain("orders"), "plain")
	wantBodies(t, d.Drain("files"), largeBody)
	wantBodies(t, d.Drain("copies"), largeBody)
	wantBodies(t, d.Drain("later"))
	wantParts(t, s.http(http.MethodGet, "/api/queues/later", ""), `"depth":1`)
	if letter := d.Take("dead"); !letter.Has("origin=unread reason=expired deliveries=2") {
		t.Errorf("the dead letter is %s", letter)
	}
	wantBodies(t, []string{d.Expect("get tx=A begin id=1 app=A", "ok").Body()}, "answer")
	wantBodies(t, []string{s.hub.Device("hub").Take("hub.orders").Body()}, "for the hub")
	d.Subscribe("state")
	wantBodies(t, []string{string(d.Next().Payload())}, "open")
}

func (s *site) leaveWork() {
	d := s.Device("worker")
	for _, command := range []string{
		"get tx=T begin id=1 queue=jobs", "put tx=T id=2 queue=results body=staged", "fragment tx=T msg=3 part=1 queue=results body=half,",
		"get tx=U begin id=1 queue=jobs", "backout tx=U",
		"get tx=V begin id=1 queue=tables", "commit tx=V",
		"fragment msg=M part=1 queue=uploads body=one,",
	} {
		d.Expect(command, "ok")
	}
	reader := s.Device("reader", gatewaytest.Persistent("reader"))
	reader.Subscribe("news/#")
	reader.Close()
	d.Expect("publish topic=news/1 body=missed", "ok")
	s.publishAtQoS2()

	created := s.soap(reliable+"/CreateSequence", "",
		"<rm:CreateSequence><rm:AcksTo><a:Address>http://www.w3.org/2005/08/addressing/anonymous</a:Address></rm:AcksTo></rm:CreateSequence>")
	sequence := regexp.MustCompile(`Identifier>([^<]+)<`).FindStringSubmatch(created)[1]
	s.enqueue(sequence, 1)
	d.Expect("put queue=notes body="+sequence, "ok")
}

func (s *site) findWork() {
	t, d := s.t, s.Device("worker")
	wantBodies(t, []string{d.Expect("get tx=T id=1 queue=jobs", "ok duplicate=true").Body()}, "taken")
	d.Expect("fragment tx=T msg=3 part=2 last body=whole", "ok count=3")
	d.Expect("commit tx=T", "ok state=committed")
	wantBodies(t, d.Drain("jobs"), "returned")
	wantBodies(t, d.Drain("results"), "staged", "half,whole")
	wantBodies(t, s.Device("rival").Drain("tables"))
	wantBodies(t, d.Drain("tables"), "bill")
	d.Expect("fragment msg=M part=2 last body=two", "ok state=committed")
	wantBodies(t, d.Drain("uploads"), "one,two")

	d.Expect("publish topic=news/2 body=new", "ok")
	reader := s.Device("reader", gatewaytest.Persistent("reader"))
	wantBodies(t, []string{string(reader.Next().Payload()), string(reader.Next().Payload())}, "missed", "new")
	s.publishAtQoS2()
	wantBodies(t, d.Drain("once"), "once")

	sequence := d.Take("notes").Body()
	s.enqueue(sequence, 1)
	s.enqueue(sequence, 2)
	wantBodies(t, d.Drain("soap"), "<n>1</n>", "<n>2</n>")
}

// publishAtQoS2 never releases its packet id, so that doing it again is a repeat.
func (s *site) publishAtQoS2() {
	conn, err := net.Dial("tcp", s.MQTT)
	check(s.t, err)
	defer conn.Close()
	hello := packets.NewControlPacket(packets.Connect).(*packets.ConnectPacket)
	hello.ProtocolName, hello.ProtocolVersion, hello.ClientIdentifier = "MQTT", 4, "publisher"
	publish := packets.NewControlPacket(packets.Publish).(*packets.PublishPacket)
	publish.TopicName, publish.Qos, publish.MessageID, publish.Payload = "/proxy/queues/once", 2, 7, []byte("once")
	for _, p := range []packets.ControlPacket{hello, publish} {
		check(s.t, p.Write(conn))
		_, err := packets.ReadPacket(conn)
		check(s.t, err)
	}
}

const (
	queuing  = "urn:txgate:queuing:1"
	reliable = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
)

func (s *site) enqueue(sequence string, number int) {
	body := base64.StdEncoding.EncodeToString(fmt.Appendf(nil, "<n>%d</n>", number))
	s.soap(queuing+"/EnqueueMessage",
		fmt.Sprintf("<rm:Sequence><rm:Identifier>%s</rm:Identifier><rm:MessageNumber>%d</rm:MessageNumber></rm:Sequence>", sequence, number),
		"<nq:EnqueueMessage><nq:ApplicationMessage><nq:WrappedXmlBase64>"+body+"</nq:WrappedXmlBase64></nq:ApplicationMessage></nq:EnqueueMessage>")
}

func (s *site) soap(action, headers, body string) string {
	return s.http(http.MethodPost, "/soap", fmt.Sprintf(`<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope"
		xmlns:a="http://www.w3.org/2005/08/addressing" xmlns:nq=%q xmlns:rm=%q><s:Header><a:Action>%s</a:Action>
		<a:MessageID>urn:example:%x</a:MessageID><nq:QueueName>soap</nq:QueueName>%s</s:Header><s:Body>%s</s:Body></s:Envelope>`,
		queuing, reliable, action, sha256.Sum256([]byte(body)), headers, body))
}

func (s *site) http(method, path, body string) string {
	request, err := http.NewRequest(method, s.URL(path), strings.NewReader(body))
	check(s.t, err)
	request.Header.Set("Content-Type", "application/soap+xml")
	response, err := http.DefaultClient.Do(request)
	check(s.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	check(s.t, err)
	if response.StatusCode >= 300 {
		s.t.Fatalf("%s: %s: %s", path, response.Status, answer)
	}
	return string(answer)
}
