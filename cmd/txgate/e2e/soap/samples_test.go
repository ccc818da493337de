package soap

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
)

// The samples are from CXF, Sandesha, Metro and WCF's manual. They are under
// their own licences, and so are kept beside the checkout.
func TestMessagesFromOtherStacks(t *testing.T) {
	dir := filepath.Join(gatewaytest.Root(t), "..", "shared", "wsrm-samples")
	unused, _ := filepath.Glob(filepath.Join(dir, "*.xml"))
	if len(unused) == 0 {
		t.Skip("there are no samples in", dir)
	}
	_, c := start(t, gatewaytest.Open)
	used := map[string]bool{}
	sample := func(name string) string {
		data, err := os.ReadFile(filepath.Join(dir, name+".xml"))
		if err != nil {
			t.Fatal(err)
		}
		used[name+".xml"] = true
		return string(data)
	}
	// onto points a sample at a sequence of ours.
	onto := func(c client, document, id string) string {
		return strings.ReplaceAll(document, strings.TrimSpace(readDocument(c.versions, document).text("wsrm:Identifier")), id)
	}
	oldest, sandesha, wcf10 := c.in(versions{soap11, wsa04, rm10}), c.in(versions{soap11, wsa10, rm10}), c.in(versions{soap12, wsa10, rm10})

	for name, c := range map[string]client{"rm10-soap11-create-offer": sandesha, "rm10-soap12-create-offer": wcf10, "rm11-soap12-create-offer": c} {
		offer := sample(name)
		c.post(offer).fault("Sender", "wsrm:CreateSequenceRefused", "AcksTo")
		acksTo := strings.TrimSpace(readDocument(c.versions, offer).text("wsrm:AcksTo/wsa:Address"))
		r := c.post(strings.ReplaceAll(offer, acksTo, c.anonymous())).is("wsrm:CreateSequenceResponse")
		r.require(!r.has("wsrm:Accept") && r.text("wsa:RelatesTo") == strings.TrimSpace(readDocument(c.versions, offer).text("wsa:MessageID")), "RelatesTo and no Accept")
	}
	for name, c := range map[string]client{
		"rm10-soap11-ack-padded": oldest, "rm10-soap11-sequence": oldest, "rm10-soap11-sequence-ackrequested": oldest, "rm10-soap11-sequence-unknown": oldest,
		"rm10-soap11-ackrequested": sandesha, "rm10-soap11-terminate": sandesha, "rm11-soap12-close": c, "rm11-soap12-terminate": c,
	} {
		c.post(sample(name)).fault("Sender", "wsrm:UnknownSequence")
	}

	id := oldest.post(sample("rm10-soap11-create-anonymous")).is("wsrm:CreateSequenceResponse").text("wsrm:Identifier")
	oldest.post(onto(oldest, sample("rm10-soap11-sequence-unknown"), id)).empty()
	oldest.post(onto(oldest, sample("rm10-soap11-sequence"), id)).fault("Sender", "wsa:ActionNotSupported").acknowledges("1-1")
	oldest.post(onto(oldest, sample("rm10-soap11-sequence-ackrequested"), id)).fault("Sender", "wsa:ActionNotSupported").acknowledges("1-2")
	oldest.post(onto(oldest, sample("rm10-soap11-ack-padded"), id)).fault("Sender", "wsrm:InvalidAcknowledgement")
	for n := 3; n < 10; n++ {
		oldest.send(id, n, "q", "x")
	}
	wcf10.tryEnqueue("q", "x", onto(wcf10, sample("rm10-lastmessage-header"), id)).acknowledges("1-10")
	oldest.send(id, 11, "q", "x").fault("Sender", "wsrm:LastMessageNumberExceeded")
	sandesha.post(onto(sandesha, sample("rm10-soap11-ackrequested"), id)).is(acknowledgement).acknowledges("1-10")
	sandesha.post(onto(sandesha, sample("rm10-soap11-terminate"), id)).empty()

	id = c.createSequence()
	c.send(id, 1, "q", "x")
	c.post(onto(c, sample("rm11-soap12-close"), id)).is("wsrm:CloseSequenceResponse").acknowledges("1-1")
	c.post(onto(c, sample("rm11-soap12-terminate"), id)).is("wsrm:TerminateSequenceResponse")
	_, metro, _ := strings.Cut(onto(c, sample("rm11-terminate-element"), c.createSequence()), "?>")
	c.call("wsrm:TerminateSequence", metro).is("wsrm:TerminateSequenceResponse")

	for _, path := range unused {
		if !used[filepath.Base(path)] {
			t.Errorf("%s was not tried", path)
		}
	}
}
