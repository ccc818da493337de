package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/mqttside/client"
)

// deviceCommands are the commands that talk to a gateway as a device does.
func deviceCommands() []*cobra.Command {
	return []*cobra.Command{demoCommand(), sendCommand(), putCommand(), getCommand(), watchCommand()}
}

// The exit statuses of device commands, beyond 0 and the general 1.
const (
	exitRefused        = 3
	exitEmpty          = 4
	exitUnknownOutcome = 5
)

// deviceError is a failure that a script can tell by the exit status.
type deviceError struct {
	error
	status int
}

// ExitStatus is the process's exit status.
func (e deviceError) ExitStatus() int { return e.status }

func withExitStatus(err error) error {
	switch {
	case errors.Is(err, client.ErrUnknownOutcome):
		return deviceError{err, exitUnknownOutcome}
	case errors.Is(err, client.ErrEmpty):
		return deviceError{err, exitEmpty}
	case client.Code(err) != "":
		return deviceError{err, exitRefused}
	}
	return err
}

// deviceLink is the flags that say how to reach a gateway over MQTT.
type deviceLink struct {
	options        client.Options
	tls            configs.ClientTLS
	packet         string
	loginInCommand bool
	verbose        bool
}

// addFlags adds the flags to cmd. Without a defaultName, call nameClient.
func (l *deviceLink) addFlags(cmd *cobra.Command, defaultName string) {
	flags, o := cmd.Flags(), &l.options
	flags.SortFlags = false
	flags.StringVar(&o.URL, "url", "", "MQTT address: tcp://, tls://, ws:// or wss:// (default $TXGATE_URL, or tcp://127.0.0.1:1883)")
	flags.StringVarP(&o.User, "user", "u", "", "user to log in as (default $TXGATE_USER)")
	flags.StringVar(&o.Password, "password", "", "the user's password (default $TXGATE_PASSWORD, or a prompt)")
	flags.BoolVar(&l.loginInCommand, "login-in-command", false, "put user and pass in each command; the URL may hold the broker's login")
	flags.StringVar(&l.tls.CA, "ca", "", "PEM `file` of the authority that signed the server's certificate")
	flags.StringVar(&l.tls.Cert, "cert", "", "PEM `file` of a client certificate")
	flags.StringVar(&l.tls.Key, "key", "", "PEM `file` of the client certificate's key")
	flags.StringVar(&o.Name, "client", defaultName, "the <client> `name` in the topics")
	flags.StringVar(&o.Prefix, "prefix", "/proxy", "the gateway's mqtt.prefix")
	flags.StringVar(&l.packet, "packet", "1MiB", "the gateway's limits.packet, as a `size`")
	flags.DurationVar(&o.Timeout, "timeout", time.Minute, "give up when the gateway is silent this long; 0 never does")
	flags.BoolVarP(&l.verbose, "verbose", "v", false, "show each command and reply on standard error")
}

// run connects, and calls work.
func (l *deviceLink) run(ctx context.Context, cmd *cobra.Command, work func(context.Context, *client.Client) error) error {
	options, err := l.complete(cmd)
	if err != nil {
		return err
	}
	connecting, cancel := context.WithTimeout(ctx, cmp.Or(options.Timeout, time.Hour))
	defer cancel()
	c, err := client.Connect(connecting, options)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("%w; start a gateway with \"txgate serve\", or give its address with --url", err)
	} else if err != nil {
		return err
	}
	defer c.Close()
	return withExitStatus(work(ctx, c))
}

func (l *deviceLink) complete(cmd *cobra.Command) (o client.Options, err error) {
	o = l.options
	o.URL = cmp.Or(o.URL, os.Getenv("TXGATE_URL"))
	o.User = cmp.Or(o.User, os.Getenv("TXGATE_USER"))
	o.Password = cmp.Or(o.Password, os.Getenv("TXGATE_PASSWORD"))
	if o.User != "" && o.Password == "" && l.tls.Cert == "" && !strings.Contains(o.URL, "@") {
		if o.Password, err = askDevicePassword(o.User); err != nil {
			return o, err
		}
	}
	if l.loginInCommand {
		o.CommandUser, o.CommandPassword, o.User, o.Password = o.User, o.Password, "", ""
	}
	var packet configs.Size
	if err := packet.UnmarshalText([]byte(l.packet)); err != nil {
		return o, fmt.Errorf("--packet: %w", err)
	}
	o.PacketBytes = int(min(packet, 256*configs.MiB))

	stderr := cmd.ErrOrStderr()
	if l.verbose {
		o.Trace = func(d client.Direction, line string) { fmt.Fprintln(stderr, d, line) }
	}
	o.OnConnection = func(lost error) {
		if lost != nil {
			fmt.Fprintf(stderr, "The connection was lost (%v). Reconnecting.\n", lost)
		} else {
			fmt.Fprintln(stderr, "Connected again.")
		}
	}
	o.TLS, err = l.loadTLS(o.URL)
	return o, err
}

func (l *deviceLink) loadTLS(url string) (*tls.Config, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(url), "://")
	switch {
	case l.tls == configs.ClientTLS{}:
		return nil, nil
	case (l.tls.Cert == "") != (l.tls.Key == ""):
		return nil, errors.New("--cert and --key go together; give both")
	case scheme == "" || scheme == "tcp" || scheme == "mqtt" || scheme == "ws":
		return nil, errors.New("--ca and --cert need TLS; give a --url that starts with tls:// or wss://")
	}
	return l.tls.Load()
}

// nameClient gives a client that has no name one that is the same for this
// machine and purpose. A gateway remembers each name, so they must be few.
func (l *deviceLink) nameClient(purpose string) {
	host, _ := os.Hostname() // Without it, machines merely share their names.
	l.options.Name = cmp.Or(l.options.Name, fmt.Sprintf("cli-%08x", crc32.ChecksumIEEE([]byte(host+"/"+purpose))))
}

func askDevicePassword(user string) (string, error) {
	keyboard := os.Stdin
	if !isTerminal(keyboard) { // It may carry a message.
		var err error
		if keyboard, err = os.Open("/dev/tty"); err != nil {
			return "", fmt.Errorf("%s needs a password; set TXGATE_PASSWORD, or give --password", user)
		}
		defer keyboard.Close()
	}
	fmt.Fprintf(os.Stderr, "Password for %s: ", user)
	defer fmt.Fprintln(os.Stderr)
	var prompt cobra.Command
	prompt.SetIn(keyboard)
	return readHidden(&prompt, int(keyboard.Fd()))
}

func isTerminal(stream io.Writer) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}
