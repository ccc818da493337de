package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/admin"
)

// apiLink is the flags that say how the queue and tx commands reach the HTTP API.
type apiLink struct {
	address, user, password string
	tls                     configs.ClientTLS
	json                    bool

	client *http.Client
	// silent keeps shell completion from prompting.
	silent bool
}

// group returns a command that only has subcommands, which share the link.
func (l *apiLink) group(use, short string, subcommands ...*cobra.Command) *cobra.Command {
	cmd := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	flags := cmd.PersistentFlags()
	flags.StringVar(&l.address, "api", "", "the gateway's HTTP `URL` (default $TXGATE_API, or http://127.0.0.1:8080)")
	flags.StringVarP(&l.user, "user", "u", "", "an admin to log in as (default $TXGATE_USER)")
	flags.StringVar(&l.password, "password", "", "the admin's password (default $TXGATE_PASSWORD, or a prompt)")
	flags.StringVar(&l.tls.CA, "ca", "", "PEM `file` of the authority that signed the server's certificate")
	flags.StringVar(&l.tls.Cert, "cert", "", "PEM `file` of a client certificate")
	flags.StringVar(&l.tls.Key, "key", "", "PEM `file` of the client certificate's key")
	flags.BoolVar(&l.json, "json", false, "print JSON, as the API gives it")
	cmd.AddCommand(subcommands...)
	return cmd
}

func (l *apiLink) prepare() error {
	l.address = cmp.Or(l.address, os.Getenv("TXGATE_API"), "127.0.0.1:8080")
	if secure := l.tls != (configs.ClientTLS{}); !strings.Contains(l.address, "://") && secure {
		l.address = "https://" + l.address
	} else if !strings.Contains(l.address, "://") {
		l.address = "http://" + l.address
	}
	u, err := url.Parse(l.address)
	switch {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Host == "":
		return errors.New("--api is not an HTTP address; write it like http://127.0.0.1:8080")
	case u.Scheme == "http" && l.tls != configs.ClientTLS{}:
		return errors.New("--ca and --cert need TLS; give an --api that starts with https://")
	case (l.tls.Cert == "") != (l.tls.Key == ""):
		return errors.New("--cert and --key go together; give both")
	}
	inURL, _ := u.User.Password()
	l.user, l.password = cmp.Or(l.user, u.User.Username(), os.Getenv("TXGATE_USER")), cmp.Or(l.password, inURL, os.Getenv("TXGATE_PASSWORD"))
	u.User = nil
	l.address = strings.TrimSuffix(strings.TrimSuffix(u.String(), "/"), "/api")
	if l.user != "" && l.password == "" && l.tls.Cert == "" && !l.silent {
		if l.password, err = askDevicePassword(l.user); err != nil {
			return err
		}
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, TLSHandshakeTimeout: 10 * time.Second}
	l.client = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	transport.TLSClientConfig, err = l.tls.Load()
	return err
}

// callAPI sends a request and decodes its answer.
func callAPI[T any](ctx context.Context, l *apiLink, method, path string, query url.Values) (answer T, err error) {
	if l.client == nil {
		if err := l.prepare(); err != nil {
			return answer, err
		}
	}
	if method == http.MethodGet { // A purge takes as long as it takes.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Minute)
		defer cancel()
	}
	request, err := http.NewRequestWithContext(ctx, method, l.address+"/api/"+path+"?"+query.Encode(), nil)
	if err != nil {
		return answer, err
	}
	if l.user != "" {
		request.SetBasicAuth(l.user, l.password)
	}
	response, err := l.client.Do(request)
	if errors.Is(err, syscall.ECONNREFUSED) {
		return answer, fmt.Errorf("nothing listens at %s; start a gateway with an http.listen, or give its address with --api", l.address)
	} else if err != nil {
		return answer, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	var problem admin.Problem
	switch {
	case err != nil:
		return answer, err
	case response.StatusCode == http.StatusOK && json.Unmarshal(body, &answer) == nil:
		return answer, nil
	case json.Unmarshal(body, &problem) != nil || problem.Reason == "":
		return answer, fmt.Errorf("%s answered %s, and not as txgate's API does; check --api", l.address, response.Status)
	case response.StatusCode == http.StatusUnauthorized && l.user == "":
		return answer, errors.New("the gateway needs a login; give an admin with --user")
	default:
		return answer, &problem
	}
}

// flagQuery makes parameters of the named flags that were given. An empty one
// is passed on for the gateway to refuse, as it would otherwise select everything.
func flagQuery(cmd *cobra.Command, names ...string) url.Values {
	query := url.Values{}
	for _, name := range names {
		if flag := cmd.Flag(name); flag.Changed {
			query.Set(strings.ReplaceAll(name, "-", "_"), flag.Value.String())
		}
	}
	return query
}

// printAnswer prints JSON if that was asked for, and otherwise what forPeople writes.
func printAnswer[T any](cmd *cobra.Command, l *apiLink, answer T, forPeople func(out *table)) error {
	if !l.json {
		var out table
		forPeople(&out)
		return out.writeTo(cmd.OutOrStdout())
	}
	text, err := json.Marshal(answer, jsontext.WithIndent("  "))
	if err != nil {
		return err
	}
	return printLine(cmd.OutOrStdout(), text)
}

// completeFrom offers what the gateway lists, and nothing if it cannot be asked.
func completeFrom[T any](l *apiLink, path string, query url.Values, names func(T) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (found []string, _ cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(cmd.Context(), 3*time.Second)
		defer cancel()
		if l.silent = true; typed != "" {
			query.Set("search", typed)
		}
		list, _ := callAPI[T](ctx, l, http.MethodGet, path, query)
		for _, name := range names(list) {
			// A device chose the name, and a shell may expand it.
			if strings.HasPrefix(name, typed) && url.PathEscape(name) == name && !strings.ContainsAny(name, "$&") {
				found = append(found, name)
			}
		}
		return found, cobra.ShellCompDirectiveNoFileComp
	}
}

// firstArgument completes only a command's first argument.
func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

// oneName requires the single argument that the command's usage names.
func oneName(cmd *cobra.Command, args []string) error {
	if len(args) != 1 || args[0] == "" {
		return fmt.Errorf("give one name: %s", cmd.UseLine())
	}
	return nil
}
