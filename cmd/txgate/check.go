package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
)

func checkCommand() *cobra.Command {
	var path string
	cmd := &cobra.Command{
		Use:   "check --config FILE",
		Short: "Check a config and the files that it names",
		Long: "Check reads a config with its password, ACL and TLS files, and prints a summary or\n" +
			"what is wrong. It opens no port, store or connection.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			checked, err := checkConfig(path)
			if err != nil {
				return err
			}
			for _, warning := range checked.warnings() {
				cmd.PrintErrln("warning:", warning)
			}
			return checked.summarize(cmd.OutOrStdout())
		},
	}
	cmd.Flags().StringVarP(&path, "config", "c", "", "the config `file`")
	cobra.CheckErr(cmd.MarkFlagRequired("config"))
	return cmd
}

// checkedConfig is a config and what its files hold.
type checkedConfig struct {
	*configs.Config
	census       access.Census
	certificates *configs.Certificates
}

func checkConfig(path string) (*checkedConfig, error) {
	cfg, err := configs.Load(path)
	if err != nil {
		return nil, err
	}
	checked := &checkedConfig{Config: cfg}
	var tlsErr error
	if cfg.TLS != nil {
		checked.certificates, tlsErr = configs.LoadCertificates(cfg.TLS)
	}
	authority, err := access.New(cfg)
	if err := errors.Join(tlsErr, err); err != nil {
		return nil, err
	}
	checked.census = authority.Census()
	return checked, nil
}

func (c *checkedConfig) summarize(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	row := func(label, format string, args ...any) { fmt.Fprintf(table, "  "+label+"\t"+format+"\n", args...) }
	fmt.Fprintf(table, "%s is ok\n", c.File)
	if c.Store == "" {
		row("store", "embedded, in %s", c.Data)
	} else {
		row("store", "%s", configs.RedactURL(c.Store))
	}
	for _, listener := range c.MQTT.Listen {
		row("mqtt", "%s", listener)
	}
	if b := c.MQTT.Broker; b != nil {
		row("broker", "%s, identity by %s", configs.RedactURL(b.URL), b.Identity)
	}
	if c.HTTP.TLS {
		row("http", "https://%s", c.HTTP.Listen)
	} else if c.HTTP.Listen != "" {
		row("http", "http://%s", c.HTTP.Listen)
	}
	if c.certificates != nil {
		leaf := c.certificates.Leaf()
		row("tls", "%q, valid until %s", cmp.Or(strings.Join(leaf.DNSNames, " "), leaf.Subject.CommonName), leaf.NotAfter.Format(time.DateOnly))
	}
	row("queues", "%s", firstFewNames(slices.Sorted(maps.Keys(c.Queues))))
	if len(c.Groups) > 0 {
		row("groups", "%s", firstFewNames(slices.Sorted(maps.Keys(c.Groups))))
	}
	for _, name := range slices.Sorted(maps.Keys(c.Remotes)) {
		row("remote", "%s: %s, %s", name, configs.RedactURL(c.Remotes[name].URL), c.Remotes[name].Mode)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Services)) {
		row("service", "%s: %s", name, configs.RedactURL(c.Services[name].URL))
	}
	anonymous := "refused"
	if c.census.Anonymous {
		anonymous = "let in"
	}
	row("users", "%d (%d admin), with %d rules; anonymous clients are %s", c.census.Users, c.census.Admins, c.census.Rules, anonymous)
	return table.Flush()
}

// warnings lists what is allowed, but seldom meant.
func (c *checkedConfig) warnings() (warnings []string) {
	warn := func(format string, args ...any) { warnings = append(warnings, fmt.Sprintf(format, args...)) }
	if c.census.Users == 0 {
		warn("there are no users, so nobody can log in; add one with \"txgate user add\"")
	}
	if len(c.census.Strangers) > 0 {
		warn("%s has rules for names that are not users: %s; add them under users, or remove their rules",
			c.ACLFile, firstFewNames(c.census.Strangers))
	}
	for _, listener := range c.MQTT.Listen {
		if !listener.Secure() && !configs.Loopback(listener.Address) {
			warn("%s sends passwords over the network in the clear; prefer tls:// or wss://", listener)
		}
	}
	if c.census.Anonymous && c.public() {
		warn("anyone who can reach this machine gets the rights of the user anonymous; remove that user, or listen on loopback")
	}
	if c.HTTP.Listen != "" && !c.HTTP.TLS && !configs.Loopback(c.HTTP.Listen) {
		warn("http://%s sends passwords over the network in the clear; prefer http.tls", c.HTTP.Listen)
	}
	const renewalTime = 14 * 24 * time.Hour
	if c.certificates != nil && time.Until(c.certificates.Leaf().NotAfter) < renewalTime {
		warn("%s is valid only until %s; renew it", c.TLS.Cert, c.certificates.Leaf().NotAfter.Format(time.DateOnly))
	}
	for _, problem := range c.IdleRules() {
		warn("%v", problem)
	}
	return warnings
}

// public reports a listener that is not on loopback.
func (c *checkedConfig) public() bool {
	return c.HTTP.Listen != "" && !configs.Loopback(c.HTTP.Listen) ||
		slices.ContainsFunc(c.MQTT.Listen, func(l configs.Listener) bool { return !configs.Loopback(l.Address) })
}

func firstFewNames(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
