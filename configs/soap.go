package configs

// SOAP holds the settings of the SOAP door.
type SOAP struct {
	// Allow lists the URLs that the gateway may contact when a message names them.
	Allow []string `yaml:"allow" config:"url"`
	// MaxDocument bounds a request.
	MaxDocument Size `yaml:"max_document"`
}

func (s *SOAP) setDefaults() { s.MaxDocument = 16 * MiB }

func (s *SOAP) check(_ *Config, at *spot) {
	checkPositive(at.key("max_document"), s.MaxDocument)
	for i, address := range s.Allow {
		checkServerURL(at.key("allow").item(i), address, "https", "http")
	}
}

// QueueSOAP holds the settings of a queue that only the SOAP door uses.
type QueueSOAP struct {
	// Wakeup is the URL that is told when messages wait and nobody is consuming.
	Wakeup string `yaml:"wakeup" config:"url"`
}

func (q *QueueSOAP) check(_ *Config, at *spot) {
	if q.Wakeup != "" {
		checkServerURL(at.key("wakeup"), q.Wakeup, "https", "http")
	}
}
