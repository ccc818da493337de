package admin_test

import (
	"net/url"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/txgate/txgate/cmd/txgate/gatewaytest"
	"github.com/txgate/txgate/queueside/servertest"
)

// markup would run or show if it were ever taken for HTML.
const markup = `<img class=planted src=x onerror="window.planted=1"><b class=planted>`

func TestTheConsoleInABrowser(t *testing.T) {
	servertest.Need(t, "chromium")
	s := start(t, users()+anyQueue+"limits: {user_queues: 2000}\n")
	till, boss := s.as("till"), s.as("boss")
	b := newBrowser(t)
	stayedText := func() {
		t.Helper()
		b.sees(markup)
		equal(t, "planted elements", b.count(".planted"), 0)
	}
	b.do(chromedp.Navigate("http://boss:boss-secret@" + s.HTTP + "/"))
	b.sees("Healthy", "Signed in as boss", "No messages are waiting.")

	// The overview follows events by itself.
	till.fill("orders", 25, "")
	till.command("shop", "put queue=labels ttl=1ms p.note="+url.PathEscape(markup)+" body="+markup+"<script>window.planted=1</script>")
	device := s.Device("till-7", gatewaytest.Login("till", "till-secret"), gatewaytest.Persistent(markup))
	device.Expect("put tx="+url.PathEscape(markup)+" begin id=1 queue=orders body=tea", "ok")
	device.Expect("put queue=payroll body=1", "error")
	b.sees("1 dead letter to redrive or purge.", "orders", "till-7", `put "payroll" is denied`)
	stayedText()
	b.await(`[...document.querySelectorAll(".legend")].some((legend) => legend.innerText.replace(/\s/g, "") === "messages25")`)
	equal(t, "chart lines", b.count(".plot path.line"), 5)

	b.click("nav", "Dead letters")
	b.sees("labels", "expired")
	b.click("main", "Browse")
	b.sees("<script>window.planted=1</script>")
	stayedText()
	b.click("main", "Redrive")
	b.sees("Redrove 1 message.")
	equal(t, "labels", boss.queue("labels").Depth, 1)

	b.click("nav", "Transactions")
	b.sees("times out in")
	stayedText()
	b.click("main", "Back out")
	b.click("dialog", "Back out")
	contains(t, device.Reply().Line(), "state=backed_out")

	b.click("nav", "Clients")
	b.sees("MQTT 3.1.1, persistent")
	stayedText()
	b.click("nav", "Remotes")
	b.sees("The config names no remote")
	b.click("nav", "Refusals")
	b.sees("PUT_NOT_ALLOWED", "Times")
	b.click("main", "till-7")
	b.sees("Client till-7 live")
	device.Expect("put id=9 queue=labels user=till pass=till-secret body="+markup, "ok")
	b.sees("ok op=put id=9 state=committed")
	stayedText()
	equal(t, "a password in the trace", strings.Contains(evaluate[string](b, "document.body.innerText"), "secret"), false)

	b.click("nav", "Try a command")
	b.click("main", "Send")
	b.sees("SECURITY_ERROR_PUT_NOT_ALLOWED")

	till.makeQueues(1000)
	b.click("nav", "Queues")
	b.sees("The first 100 of 1,003 queues")
	b.do(chromedp.SendKeys(chromedp.CSS("input[type=search]"), "ord"))
	b.await(`document.querySelectorAll("tbody tr").length === 1`)
	b.click("main", "orders")
	b.click("main", "Next")
	b.await(`[...document.querySelectorAll("pre")].map((body) => body.innerText).join() === "20,21,22,23,24"`)
	b.click("main", "Purge")
	b.sees("25 messages (40 B) will be gone for good.")
	b.click("dialog", "Cancel")
	b.await(`!document.body.matches(".acting")`)
	equal(t, "depth after Cancel", boss.queue("orders").Depth, 25)
	b.click("main", "Purge")
	b.click("dialog[open]", "Delete")
	b.sees("Deleted 25 messages from orders.")

	background := func() string { return evaluate[string](b, "getComputedStyle(document.body).backgroundColor") }
	before := background()
	b.click("aside", "Light or dark")
	equal(t, "the theme changed", background() != before, true)
	equal(t, "planted script ran", evaluate[bool](b, "'planted' in window"), false)
	equal(t, "outside assets", evaluate[int](b, "performance.getEntriesByType('resource').filter((r) => new URL(r.name).host !== location.host).length"), 0)

	s.Stop()
	b.sees("The gateway does not answer.")
}
