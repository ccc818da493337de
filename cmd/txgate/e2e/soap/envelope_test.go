package soap

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// without removes an element from a document.
func without(document, name string) string {
	return regexp.MustCompile("<"+name+"[ >].*?</"+name+">").ReplaceAllString(document, "")
}

func TestRepliesAndAddressingFaultsInEveryVersion(t *testing.T) {
	g, c := start(t, gatewaytest.Open)
	device := g.Device("kitchen")
	c.eachVersion(func(c client, queue string) {
		missing, bad := "wsa:MessageAddressingHeaderRequired", "wsa:InvalidAddressingHeader"
		if c.wsa == wsa04 {
			missing, bad = "wsa:MessageInformationHeaderRequired", "wsa:InvalidMessageInformationHeader"
		}
		request := c.enqueueMessage(queue, "one")
		id := readDocument(c.versions, request).text("wsa:MessageID")
		r := c.with("SOAPAction", `"`+c.action("nq:EnqueueMessage")+`"`).post(request).is("nq:EnqueueMessageResponse")
		r.require(r.text("wsa:RelatesTo") == id && r.text("wsa:MessageID") != id, "RelatesTo, and a fresh MessageID")
		r.require(r.elements[len(r.elements)-1] == r.first("s:Body"), "an empty body")

		refused := c.enqueueMessage(queue, "refused")
		r = c.post(without(refused, "wsa:Action")).fault("Sender", missing, "wsa:Action")
		r.require(r.text("wsa:RelatesTo") != "", "RelatesTo on a fault")
		c.post(without(refused, "wsa:MessageID")).fault("Sender", missing, "wsa:MessageID")
		c.tryEnqueue(queue, "refused", tag("wsa:To", "urn:second")).fault("Sender", bad, "wsa:To")
		c.tryEnqueue(queue, "refused", "<wsa:FaultTo/>").fault("Sender", bad, "wsa:FaultTo")
		c.with("SOAPAction", `"urn:other"`).post(refused).fault("Sender", bad, "HTTP action")
		c.with("Content-Type", c.contentType()+`; action="urn:other"`).post(refused).fault("Sender", bad, "HTTP action")
		c.call("nq:Dance", "", queueName(queue)).fault("Sender", "wsa:ActionNotSupported")
		if r := c.with("SOAPAction", `""`).post(without(c.enqueueMessage(queue, "two"), "wsa:ReplyTo")); c.wsa == wsa04 {
			r.fault("Sender", missing, "wsa:ReplyTo")
			c.enqueue(queue, "two")
		} else {
			r.is("nq:EnqueueMessageResponse")
		}

		parameters := tag("wsa:ReferenceParameters", `<x:Till xmlns:x="urn:x">7</x:Till>`)
		if c.wsa == wsa04 {
			parameters = tag("wsa:ReferenceProperties", `<x:Shop xmlns:x="urn:x">3</x:Shop>`) + parameters
		}
		r = c.tryEnqueue(queue, "three", endpoint("wsa:ReplyTo", c.anonymous(), parameters)).is("nq:EnqueueMessageResponse")
		till := r.first("s:Header/{urn:x}Till")
		r.require(till.text == "7" && (till.attributes["wsa:IsReferenceParameter"] == "true") == (c.wsa == wsa10), "the reference parameter")
		r.require(r.has("s:Header/{urn:x}Shop") == (c.wsa == wsa04), "the reference property")
		c.tryEnqueue(queue, "four", endpoint("wsa:ReplyTo", wsa10+"/none")).empty()
		same(c.t, device.Drain(queue), "one", "two", "three", "four")
	})
}

func TestMustUnderstandComesBeforeAnyEffect(t *testing.T) {
	g, c := start(t, gatewaytest.Open)
	device := g.Device("kitchen")
	c.eachVersion(func(c client, queue string) {
		header := func(attributes string) string { return `<x:Odd xmlns:x="urn:x" ` + attributes + `/>` }
		ours := []string{`s:mustUnderstand="1"`, `s:mustUnderstand="1" s:actor="http://schemas.xmlsoap.org/soap/actor/next"`}
		others := []string{``, `s:mustUnderstand="0"`, `mustUnderstand="1"`, `s:mustUnderstand="1" s:actor="urn:other"`}
		if c.soap == soap12 {
			ours = []string{`s:mustUnderstand="true"`, `s:mustUnderstand=" 1 " s:role="` + soap12 + `/role/next"`, `s:mustUnderstand="1" s:role="` + soap12 + `/role/ultimateReceiver"`}
			others = []string{``, `s:mustUnderstand="false"`, `s:mustUnderstand="1" s:role="` + soap12 + `/role/none"`, `s:mustUnderstand="1" s:role="urn:other"`}
		}
		for _, attributes := range ours {
			r := c.tryEnqueue(queue, "refused", header(attributes)).fault("MustUnderstand", "", "Odd")
			named := r.first("s:Header/s:NotUnderstood")
			r.require(c.soap == soap11 || r.qname(named, named.attributes["qname"]) == "{urn:x}Odd", "NotUnderstood")
		}
		c.tryEnqueue(queue, "refused", header(`s:mustUnderstand="yes"`)).invalid("boolean")
		for _, attributes := range others {
			c.enqueue(queue, "taken", header(attributes))
		}
		c.enqueue(queue, "known", `<nq:Volatile s:mustUnderstand="1"/>`, tag(`nq:Assurance s:mustUnderstand="1"`, "delivery"))
		same(c.t, device.Drain(queue), "taken", "taken", "taken", "taken", "known")
	})
}

func TestBadDocumentsGetAFaultAndHarmNothing(t *testing.T) {
	g, c := start(t, gatewaytest.Open+"soap: {max_document: 1MiB}")
	good := c.enqueueMessage("q", "good")
	nested := func(depth int) string {
		return c.enqueueMessage("q", "nested", strings.Repeat("<a>", depth)+strings.Repeat("</a>", depth))
	}
	var attributes strings.Builder
	for i := range 200 {
		fmt.Fprintf(&attributes, ` a%d=""`, i)
	}
	for _, bad := range [][2]string{
		{"<!DOCTYPE s:Envelope>" + good, "DTD"},
		{`<!DOCTYPE a [<!ENTITY a "tea"><!ENTITY b "&a;&a;">]>` + c.enqueueMessage("&b;", "x"), "DTD"},
		{nested(63), "deep"},
		{strings.Repeat("<a>", 100_000), "deep"},
		{c.enqueueMessage("q", strings.Repeat("x", 800<<10)), "soap.max_document"},
		{c.enqueueMessage("q", "x", strings.Repeat("<a/>", 200_000)), "tags and attributes"},
		{c.enqueueMessage("q", "x", strings.Repeat("<a/>", 300)), "blocks"},
		{c.enqueueMessage("q", "x", "<a"+attributes.String()+"/>"), "attributes"},
		{c.enqueueMessage("q", "x", `<a b="1" b="2"/>`), "repeated"},
		{"", "one element"},
		{"hello", "one element"},
		{good + good, "one element"},
		{good[:len(good)/2], "cannot be read"},
		{strings.TrimSuffix(good, "</s:Envelope>"), "end tag"},
		{without(good, "s:Body"), "Body"},
		{`<?xml version="1.0" encoding="klingon"?>` + good, "klingon"},
		{c.message("nq:EnqueueMessage", payload("x", "")+payload("y", ""), queueName("q")), "several elements"},
		{c.message("nq:EnqueueMessage", "<nq:Listen/>", queueName("q")), "nq:EnqueueMessage"},
		{without(good, "nq:WrappedXmlBase64"), "no payload"},
		{strings.Replace(good, "</nq:EnqueueMessage>", "<nq:ApplicationMessage/></nq:EnqueueMessage>", 1), "more than one"},
		{strings.Replace(good, "Z29vZA==", "Z2*vZA==", 1), "base64"},
		{without(good, "nq:QueueName"), "nq:QueueName"},
		{c.enqueueMessage("q", "x", queueName("other")), "repeated"},
		{c.enqueueMessage("q", "x", tag("wsu:Expires", "tomorrow")), "tomorrow"},
		{c.enqueueMessage("q", "x", tag("nq:Assurance", "total")), "total"},
		{c.enqueueMessage("q", "x", "<nq:Sequence/>"), "Identifier"},
		{c.enqueueMessage("q", "x", session("urn:s", number(0))), "MessageNumber"},
	} {
		c.post(bad[0]).invalid(bad[1])
	}
	for _, v := range []versions{latest, {soap11, wsa10, rm11}} {
		r := c.in(v).post(`<Envelope xmlns="urn:soap:9"><Body/></Envelope>`).fault("VersionMismatch", "")
		r.require(strings.Count(r.raw, "qname=") == 2, "the versions that are supported")
	}
	c.with("Content-Type", "text/plain").post(good).faultWith(http.StatusUnsupportedMediaType, "Sender", "nq:InvalidMessage", "Content-Type")

	// A request that does not state its length is cut off at the limit too.
	chunked, err := c.http.Post(c.url, c.contentType(), io.MultiReader(strings.NewReader(good+strings.Repeat(" ", 1<<20))))
	if err != nil {
		t.Fatal(err)
	}
	defer chunked.Body.Close()
	if text, _ := io.ReadAll(chunked.Body); chunked.StatusCode != http.StatusBadRequest || !strings.Contains(string(text), "soap.max_document") {
		t.Errorf("got %s: %s", chunked.Status, text)
	}

	c.post(nested(62)).is("nq:EnqueueMessageResponse")
	same(t, g.Device("kitchen").Drain("q"), "nested")
}

func TestARequestPastTheLimitGetsItsFaultAtOnce(t *testing.T) {
	g, _ := start(t, gatewaytest.Open)
	const size = 17 << 20
	// One client waits before it sends the body. The other reads only after that.
	for _, sent := range []int{0, size} {
		conn, err := net.Dial("tcp", g.HTTP)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
		conn.SetDeadline(time.Now().Add(servertest.Patience))
		_, err = fmt.Fprintf(conn, "POST /soap HTTP/1.1\r\nHost: %s\r\nContent-Type: text/xml\r\nContent-Length: %d\r\n\r\n%s", g.HTTP, size, make([]byte, sent))
		if err != nil {
			t.Fatal(err)
		}
		response, err := http.ReadResponse(bufio.NewReader(conn), nil)
		if err != nil {
			t.Fatal(err)
		}
		if text, err := io.ReadAll(response.Body); err != nil || !strings.Contains(string(text), "soap.max_document") {
			t.Errorf("got %s: %s, %v", response.Status, text, err)
		}
	}
}

func TestDocumentsAreReadAsPeopleSaveThem(t *testing.T) {
	g, c := start(t, gatewaytest.Open)
	device := g.Device("kitchen")
	utf16 := unicode.UTF16
	for _, form := range []struct {
		encoding          encoding.Encoding
		declared, charset string
	}{
		{unicode.UTF8, "UTF-8", ""},
		{unicode.UTF8BOM, "", ""},
		{unicode.UTF8BOM, "utf-8", "UTF-8"},
		{unicode.UTF8, "utf-16", "utf-8"}, // as from a .NET StringWriter
		{utf16(unicode.LittleEndian, unicode.UseBOM), "UTF-16", "utf-16"},
		{utf16(unicode.LittleEndian, unicode.UseBOM), "", ""},
		{utf16(unicode.BigEndian, unicode.UseBOM), "UTF-16", ""},
		{utf16(unicode.BigEndian, unicode.UseBOM), "UTF-16", "utf-8"},
		{utf16(unicode.LittleEndian, unicode.IgnoreBOM), "", "UTF-16LE"},
		{charmap.ISO8859_1, "ISO-8859-1", ""},
		{charmap.Windows1252, "", `"windows-1252"`},
	} {
		name := "café-" + newID()
		document := c.enqueueMessage("\r\n\t urn:txgate:queue:q\r\n", "tea for two", session("\n"+name+" ", number(1), lastMessage))
		document = strings.NewReplacer("><", ">\r\n<!-- a note -->\r\n<", "dGVhIGZvciB0d28=", "\r\n dGVh\tIGZv\r\n<![CDATA[ciB0]]> d28=\n").Replace(document) + "\r\n\r\n"
		// Only the namespaces matter, not their prefixes.
		document = strings.NewReplacer("<nq:", "<", "</nq:", "</", "xmlns:nq=", `xmlns="urn:txgate:queuing:1" xmlns:nq=`).Replace(document)
		if form.declared != "" {
			document = `<?xml version="1.0" encoding="` + form.declared + `"?>` + document
		}
		encoded, err := form.encoding.NewEncoder().String(document)
		if err != nil {
			t.Fatal(err)
		}
		sender := c
		if form.charset != "" {
			sender = c.with("Content-Type", "Application/SOAP+XML; Charset="+form.charset)
		}
		sender.post(encoded).is("nq:EnqueueMessageResponse")
		if got := device.Take("q"); got.Body() != "tea for two" || got.Field("session") != name {
			t.Errorf("%+v gave %s", form, got)
		}
	}
}
