package soap

import (
	_ "embed"
	"html"
	"net/http"
	"text/template"
)

//go:embed queuing.wsdl.tmpl
var wsdlText string

var wsdlTemplate = template.Must(template.New("wsdl").Parse(wsdlText))

// operation is one of the WSDL. Prefix and Space are those of its body and its
// actions; Empty says that its reply has no body.
type operation struct {
	Name, Prefix, Space string
	Headers             []string
	Empty               bool
}

// Only the headers that are required are bound, since WSDL has no optional ones.
// The schema declares the others.
var operations = []operation{
	{Name: "EnqueueMessage", Prefix: "nq", Space: string(nq), Headers: []string{"QueueName"}, Empty: true},
	{Name: "Detach", Prefix: "nq", Space: string(nq), Headers: []string{"QueueName"}},
	{Name: "Listen", Prefix: "nq", Space: string(nq), Headers: []string{"QueueName"}},
	{Name: "Accept", Prefix: "nq", Space: string(nq), Headers: []string{"QueueName"}},
	{Name: "Pull", Prefix: "wsen", Space: string(wsen)},
	{Name: "Release", Prefix: "wsen", Space: string(wsen), Empty: true},
}

// describe writes the WSDL, which tells nothing of the gateway but its address.
func (d *Door) describe(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "text/xml; charset=utf-8")
	_ = wsdlTemplate.Execute(w, struct { // Only a client that has gone can fail it.
		URL        string
		Versions   []string
		Operations []operation
	}{html.EscapeString(d.ownURL(request)), []string{"12", "11"}, operations})
}
