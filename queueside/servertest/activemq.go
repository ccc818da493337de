package servertest

import (
	"net/url"
	"path/filepath"
	"strings"
	"testing"
	"text/template"
)

// ActiveMQOptions says what a broker has beyond the user Admin.
type ActiveMQOptions struct {
	Users []ActiveMQUser
	// Policies is XML for the broker's policyEntries, such as
	// <policyEntry queue="small" memoryLimit="1kb"/>.
	Policies string
	// Broker is further XML inside the broker element, such as systemUsage.
	Broker string
	// Attributes are further ones of the broker element.
	Attributes string
	// Tuned gives the JVM its optimising compiler and a large heap, at the cost
	// of a slower start.
	Tuned bool
}

// ActiveMQUser is a user and the destinations that it may create, write and
// read, in ActiveMQ's wildcard syntax ("jms.>").
type ActiveMQUser struct {
	Name, Password string
	Queues, Topics []string
}

// ActiveMQ is an ActiveMQ Classic broker on KahaDB. Addr is its STOMP listener.
type ActiveMQ struct{ *Server }

// StartActiveMQ starts a broker.
func StartActiveMQ(options ActiveMQOptions) (*ActiveMQ, error) {
	if _, err := Find("activemq"); err != nil {
		return nil, err
	}
	java, err := Find("java")
	if err != nil {
		return nil, err
	}
	addr := FreeAddr()
	admin := ActiveMQUser{Name: Admin, Password: AdminPassword, Queues: []string{">"}, Topics: []string{">"}}
	options.Users = append([]ActiveMQUser{admin}, options.Users...)
	var config strings.Builder
	if err := activeMQConfig.Execute(&config, struct {
		ActiveMQOptions
		Addr string
	}{options, addr}); err != nil {
		return nil, err
	}
	dir, err := serverDir("activemq", map[string]string{"activemq.xml": config.String(), "log4j.properties": activeMQLogging})
	if err != nil {
		return nil, err
	}

	const home = "/usr/share/activemq"
	args := []string{java, "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Xmx512m"}
	if options.Tuned {
		args = []string{java, "-XX:+UseParallelGC", "-Xms2g", "-Xmx2g"}
	}
	args = append(args, "-XX:-UsePerfData", "-Djava.net.preferIPv4Stack=true",
		"-Dactivemq.home="+home, "-Dactivemq.base="+dir, "-Dactivemq.conf="+dir, "-Dactivemq.data="+dir,
		"-jar", home+"/bin/activemq.jar", "start", "xbean:file:"+filepath.Join(dir, "activemq.xml"))
	a := &ActiveMQ{&Server{Args: args, Dir: dir, Addr: addr, ReadyLine: "Connector stomp started"}}
	return a, a.launch()
}

// NewActiveMQ is StartActiveMQ for a test.
func NewActiveMQ(t testing.TB, options ActiveMQOptions) *ActiveMQ {
	t.Helper()
	return forTest(t, "activemq", func() (*ActiveMQ, error) { return StartActiveMQ(options) })
}

// URL is the STOMP address with a login.
func (a *ActiveMQ) URL(user, password string) string {
	return "stomp://" + url.UserPassword(user, password).String() + "@" + a.Addr
}

const activeMQLogging = `log4j.rootLogger=INFO, console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.layout=org.apache.log4j.SimpleLayout
`

// Each user is a group of its own, and Admin is in every rule.
var activeMQConfig = template.Must(template.New("activemq.xml").Parse(`
{{- define "rights"}}read="{{html .}},admin" write="{{html .}},admin" admin="{{html .}},admin"{{end -}}
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
  xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans-2.0.xsd
  http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="peer" dataDirectory="data"
    useJmx="false" advisorySupport="false" {{.Attributes}}>
    <destinationPolicy><policyMap><policyEntries>{{.Policies}}</policyEntries></policyMap></destinationPolicy>
    <persistenceAdapter><kahaDB directory="data/kahadb" journalDiskSyncStrategy="always"
      {{- if .Tuned}} preallocationStrategy="zeros"{{end}}/></persistenceAdapter>
    <plugins>
      <simpleAuthenticationPlugin><users>{{range .Users}}
        <authenticationUser username="{{html .Name}}" password="{{html .Password}}" groups="{{html .Name}}"/>
      {{- end}}</users></simpleAuthenticationPlugin>
      <authorizationPlugin><map><authorizationMap><authorizationEntries>{{range $user := .Users}}
        {{- range .Queues}}<authorizationEntry queue="{{html .}}" {{template "rights" $user.Name}}/>{{end}}
        {{- range .Topics}}<authorizationEntry topic="{{html .}}" {{template "rights" $user.Name}}/>{{end}}
      {{end}}</authorizationEntries></authorizationMap></map></authorizationPlugin>
    </plugins>
    {{.Broker}}
    <transportConnectors><transportConnector name="stomp" uri="stomp://{{.Addr}}"/></transportConnectors>
  </broker>
</beans>
`))
