// Package configs holds txgate's settings: their types, their defaults, and the
// reading and checking of the YAML file.
//
// To add a setting, add a field with a yaml tag to its section. The tag
// config:"path" makes it relative to the file, and config:"url" marks a URL
// that may hold a password. A section may have two methods, which the decoder
// finds by itself: setDefaults runs before the section is read, and check runs
// once the whole file is read, and reports problems at their lines.
package configs

import (
	"log/slog"
	"net/url"
	"strings"
)

// Config is a checked configuration, with its defaults filled in.
type Config struct {
	// File is the path that was loaded, or "" if there is none.
	File string `yaml:"-"`
	// Open is the mode without a config: anyone may do anything, and queues are made on first use.
	Open bool `yaml:"-"`

	// Data is the directory of the embedded store.
	Data string `yaml:"data" config:"path"`
	// Store is a PostgreSQL URL, or "" for the embedded store.
	Store string `yaml:"store" config:"url"`
	// SQL lists the PostgreSQL roles that may call txgate.put and txgate.get.
	SQL map[string]*SQLRole `yaml:"sql"`

	MQTT MQTT `yaml:"mqtt"`
	HTTP HTTP `yaml:"http"`
	TLS  *TLS `yaml:"tls"`
	SOAP SOAP `yaml:"soap"`

	Queues   map[string]*Queue   `yaml:"queues"`
	Groups   map[string]*Group   `yaml:"groups"`
	Remotes  map[string]*Remote  `yaml:"remotes"`
	Routes   map[string]*Route   `yaml:"routes"`
	Services map[string]*Service `yaml:"services"`

	Roles        map[string]*Role `yaml:"roles"`
	Users        map[string]*User `yaml:"users"`
	PasswordFile *PasswordFile    `yaml:"password_file"`
	ACLFile      string           `yaml:"acl_file" config:"path"`

	Log    Log    `yaml:"log"`
	Limits Limits `yaml:"limits"`

	// Derived by index, each with its most specific pattern first.
	queuePatterns, remoteQueues, remoteTopics, addresses []route
	// lines has the line of each top-level key.
	lines map[string]int
}

// Place returns where the file has a top-level key.
func (c *Config) Place(key string) Place { return Place{c.File, c.lines[key]} }

const defaultData = "txgate-data"

// Default returns the settings used without a config: loopback only, open to
// anyone on this machine.
func Default() *Config {
	c := &Config{Open: true, Data: "./" + defaultData}
	c.MQTT.setDefaults()
	c.MQTT.Listen = []Listener{defaultListener}
	c.HTTP.Listen = "127.0.0.1:8080"
	c.SOAP.setDefaults()
	c.Log.setDefaults()
	c.Limits.setDefaults()
	c.index()
	return c
}

// index derives what the look-ups and the checks need from the settings as written.
func (c *Config) index() {
	c.indexQueues()
	c.indexRemotes()
	c.indexRoutes()
}

func (c *Config) check(_ *Config, at *spot) {
	c.lines = map[string]int{}
	for key, setting := range at.keys {
		c.lines[key] = setting.line
	}
	if c.Store != "" {
		if u := checkURL(at.key("store"), c.Store, "postgres", "postgresql"); u != nil && u.Opaque != "" {
			at.key("store").fail("is not a URL; write it like postgres://user@host/database")
		}
	}
	if len(c.MQTT.Listen) == 0 && c.MQTT.Broker == nil && c.HTTP.Listen == "" {
		if listen := at.key("mqtt").key("listen"); listen.given {
			listen.fail("nothing could reach the gateway; add a listener, mqtt.broker or http.listen")
		}
		c.MQTT.Listen = []Listener{defaultListener}
	}
}

// Log says what is logged, and how.
type Log struct {
	// Level is debug, info, warn or error.
	Level string `yaml:"level"`
	// Format is text or json.
	Format string `yaml:"format"`
}

var logLevels = map[string]slog.Level{
	"debug": slog.LevelDebug, "info": slog.LevelInfo, "warn": slog.LevelWarn, "error": slog.LevelError,
}

// SlogLevel returns Level as log/slog names it.
func (l Log) SlogLevel() slog.Level { return logLevels[l.Level] }

func (l *Log) setDefaults() { l.Level, l.Format = "info", "text" }

func (l *Log) check(_ *Config, at *spot) {
	checkChoice(at.key("level"), &l.Level, "debug", "info", "warn", "error")
	checkChoice(at.key("format"), &l.Format, "text", "json")
}

// RedactURL returns a URL without its password and query, fit for a log or a page.
func RedactURL(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Opaque != "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
		// An unescaped character has moved part of the password elsewhere.
		return "(a URL)"
	}
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	u.RawQuery, u.Fragment = "", ""
	return u.String()
}
