package systems

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"

	"github.com/google/uuid"

	"github.com/txgate/txgate/cmd/txbench/load"
)

const (
	queuing     = "urn:txgate:queuing:1"
	reliable    = "http://docs.oasis-open.org/ws-rx/wsrm/200702"
	enumeration = "http://schemas.xmlsoap.org/ws/2004/09/enumeration"
)

// SOAPClient is one HTTP connection that logs in by Basic. It writes its requests
// itself, to leave the processor to the server.
type SOAPClient struct {
	net.Conn
	reader *bufio.Reader
	// head is a request up to its length, and to its wsa:To.
	head, to, queue string
	envelope, out   []byte
	reply           bytes.Buffer
}

// SOAP connects the client with a number to an HTTP address, for queue 0.
func (g *Gateway) SOAP(ctx context.Context, address string, client int) (*SOAPClient, error) {
	conn, err := load.Dial(ctx, address)
	login := g.Login(client)
	return &SOAPClient{
		Conn: conn, reader: bufio.NewReader(conn), to: "http://" + address + "/soap", queue: g.Queues[0],
		head: "POST /soap HTTP/1.1\r\nHost: " + address + "\r\nContent-Type: application/soap+xml; charset=utf-8\r\nAuthorization: Basic " +
			base64.StdEncoding.EncodeToString([]byte(login.User+":"+login.Password)) + "\r\nContent-Length: ",
	}, err
}

// call returns the response's body, which is valid until the next call.
func (c *SOAPClient) call(action, headers, body string) ([]byte, error) {
	c.envelope = fmt.Appendf(c.envelope[:0], `<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope" xmlns:a="http://www.w3.org/2005/08/addressing" xmlns:nq=%q>`+
		`<s:Header><a:Action s:mustUnderstand="1">%s</a:Action><a:To>%s</a:To><a:MessageID>%s</a:MessageID>`+
		`<nq:QueueName>%s</nq:QueueName>%s</s:Header><s:Body>%s</s:Body></s:Envelope>`, queuing, action, c.to, uuid.New().URN(), c.queue, headers, body)
	c.out = fmt.Appendf(c.out[:0], "%s%d\r\n\r\n%s", c.head, len(c.envelope), c.envelope)
	if _, err := c.Write(c.out); err != nil {
		return nil, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	c.reply.Reset()
	if _, err = c.reply.ReadFrom(response.Body); err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s got %s: %s", action, response.Status, &c.reply)
	}
	return c.reply.Bytes(), err
}

// ask returns the text of the reply's first element of a name.
func (c *SOAPClient) ask(action, body, element string) (string, error) {
	reply, err := c.call(action, "", body)
	text, _, _ := nextText(reply, element)
	return string(text), err
}

func nextText(document []byte, element string) (text, rest []byte, found bool) {
	_, rest, found = bytes.Cut(document, []byte("<"+element))
	_, rest, _ = bytes.Cut(rest, []byte(">"))
	text, rest, _ = bytes.Cut(rest, []byte("<"))
	return text, rest, found
}

// Enqueuer makes a client whose operation is one Enqueue, in a reliable sequence
// of its own if asked.
func (c *SOAPClient) Enqueuer(source *load.Source, sequenced bool) (client load.Client, err error) {
	var sequence string
	if sequenced {
		sequence, err = c.ask(reliable+"/CreateSequence", `<CreateSequence xmlns="`+reliable+`"><AcksTo>`+
			`<a:Address>http://www.w3.org/2005/08/addressing/anonymous</a:Address></AcksTo></CreateSequence>`, "wsrm:Identifier")
	}
	var body []byte
	sent := 0
	return blocking{close: c.Close, operate: func() error {
		header, want := "", "/EnqueueMessageResponse<"
		if sent++; sequenced {
			number := strconv.Itoa(sent)
			header = `<Sequence xmlns="` + reliable + `"><Identifier>` + sequence + `</Identifier><MessageNumber>` + number + `</MessageNumber></Sequence>`
			want = `Lower="1" Upper="` + number + `"`
		}
		body = source.AppendBody(body[:0])
		reply, err := c.call(queuing+"/EnqueueMessage", header, `<nq:EnqueueMessage><nq:ApplicationMessage><nq:WrappedXmlBase64 nq:ContentType="text/xml">`+
			base64.StdEncoding.EncodeToString(body)+`</nq:WrappedXmlBase64></nq:ApplicationMessage></nq:EnqueueMessage>`)
		if err == nil && !bytes.Contains(reply, []byte(want)) {
			err = fmt.Errorf("an Enqueue got %s", reply)
		}
		return err
	}}, err
}

// Drain pulls so many messages at a time, until the queue is empty.
func (c *SOAPClient) Drain(atOnce int, got func(body []byte)) error {
	listener, err := c.ask(queuing+"/Listen", "<nq:Listen/>", "nq:Identifier")
	if err != nil {
		return err
	}
	context, err := c.ask(queuing+"/Accept", "<nq:Accept><nq:Identifier>"+listener+"</nq:Identifier><nq:MaxTime>PT0S</nq:MaxTime></nq:Accept>", "wsen:EnumerationContext")
	pull := fmt.Sprintf(`<Pull xmlns=%q><EnumerationContext>%s</EnumerationContext><MaxTime>PT0S</MaxTime><MaxElements>%d</MaxElements></Pull>`, enumeration, context, atOnce)
	for body := []byte(nil); err == nil; {
		var reply []byte
		reply, err = c.call(enumeration+"/Pull", "", pull)
		for text, rest, found := nextText(reply, "nq:WrappedXmlBase64"); found && err == nil; text, rest, found = nextText(rest, "nq:WrappedXmlBase64") {
			body, err = base64.StdEncoding.AppendDecode(body[:0], text)
			got(body)
		}
	}
	if reply := c.reply.Bytes(); bytes.Contains(reply, []byte(":TimedOut<")) || bytes.Contains(reply, []byte(":NoSessionAvailable<")) {
		return nil
	}
	return err
}

// BareHTTP starts a net/http server that reads each request and gives a fixed
// answer of an Enqueue's size: the limit of any SOAP door built on it.
func BareHTTP() *httptest.Server {
	answer := fmt.Appendf(nil, "%-480s", "<Action>"+queuing+"/EnqueueMessageResponse</Action>")
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		_, _ = io.Copy(io.Discard, request.Body)
		w.Header().Set("Content-Type", "application/soap+xml; charset=utf-8")
		_, _ = w.Write(answer) // The client reports a failure.
	}))
}
