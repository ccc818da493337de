package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
)

// userFlags are shared by the user commands.
type userFlags struct {
	config string
	json   bool
}

func userCommand() *cobra.Command {
	flags := new(userFlags)
	cmd := &cobra.Command{
		Use:   "user",
		Short: "Add, change and remove users, and explain their rights",
		Long: "These commands work on a config's files, not on a running gateway, which takes up a\n" +
			"change on SIGHUP. Passwords go to the config's password_file if it has one, and all else\n" +
			"under its users; comments and layout are kept.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().StringVarP(&flags.config, "config", "c", "", "the config `file` (required)")
	cmd.PersistentFlags().BoolVar(&flags.json, "json", false, "print JSON")
	for _, sub := range []*cobra.Command{userAddCommand(flags), userPasswdCommand(flags), userRemoveCommand(flags), userExplainCommand(flags)} {
		sub.PreRunE = func(_ *cobra.Command, args []string) error {
			if flags.config == "" {
				return errors.New("users belong to a config; name it with --config FILE")
			}
			return configs.ValidUserName(args[0])
		}
		sub.ValidArgsFunction = flags.complete
		cmd.AddCommand(sub)
	}
	return cmd
}

func userAddCommand(flags *userFlags) *cobra.Command {
	var (
		user       configs.User
		noPassword bool
	)
	cmd := &cobra.Command{
		Use:   "add NAME",
		Short: "Add a user",
		Long:  "Add asks for the password, or reads the first line of standard input.",
		Example: "  txgate user add till-7 --config txgate.yaml --role device\n" +
			"  txgate user add kitchen --config txgate.yaml --get orders --subscribe 'sensors/#' < password.txt",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := args[0]
			return flags.change(cmd, userChange{Action: "added", User: name}, !noPassword && name != access.Anonymous,
				func(files *userFiles, hash configs.Hash) error { return files.add(name, user, hash) })
		},
	}
	cmd.Flags().StringSliceVar(&user.Roles, "role", nil, "give the user a `role` of the config")
	cmd.Flags().BoolVar(&user.Admin, "admin", false, "open the console and the API to the user")
	cmd.Flags().BoolVar(&noPassword, "no-password", false, "the user logs in by certificate, or through an existing broker")
	for _, right := range access.Rights() {
		onTopics := right.OnTopics()
		cmd.Flags().Var(ruleFlag{right.In(&user.Rights), onTopics}, right.String(), "grant "+right.String()+"; may be repeated")
		cmd.Flags().Var(ruleFlag{right.In(&user.Deny), onTopics}, "deny-"+right.String(), "deny "+right.String()+"; may be repeated")
	}
	return cmd
}

// ruleFlag collects the patterns of one right.
type ruleFlag struct {
	rules    *[]configs.Rule
	onTopics bool
}

func (f ruleFlag) String() string { return "" }

func (f ruleFlag) Type() string {
	if f.onTopics {
		return "filter"
	}
	return "pattern"
}

func (f ruleFlag) Set(value string) error {
	patterns := []string{value}
	if !f.onTopics { // a topic may hold a comma
		patterns = strings.Split(value, ",")
	}
	for _, pattern := range patterns {
		*f.rules = append(*f.rules, configs.Rule{Pattern: pattern})
	}
	return nil
}

func userPasswdCommand(flags *userFlags) *cobra.Command {
	return &cobra.Command{
		Use:   "passwd NAME",
		Short: "Change a user's password",
		Long:  "Passwd asks for the new password, or reads the first line of standard input.",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.change(cmd, userChange{Action: "changed", User: args[0]}, true,
				func(files *userFiles, hash configs.Hash) error { return files.setPassword(args[0], hash) })
		},
	}
}

func userRemoveCommand(flags *userFlags) *cobra.Command {
	var dryRun bool
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Remove a user",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return flags.change(cmd, userChange{Action: "removed", User: args[0], DryRun: dryRun}, false,
				func(files *userFiles, _ configs.Hash) error { return files.remove(args[0]) })
		},
	}
	cmd.Flags().BoolVar(&dryRun, "dry-run", false, "say what would change, and change nothing")
	return cmd
}

// userChange is the report of a command that edits.
type userChange struct {
	Action string   `json:"action"`
	User   string   `json:"user"`
	Files  []string `json:"files"`
	DryRun bool     `json:"dry_run"`
}

// change asks for a password if one is wanted, edits the files and reports.
func (f *userFlags) change(cmd *cobra.Command, report userChange, wantPassword bool, edit func(*userFiles, configs.Hash) error) error {
	files, err := readUserFiles(f.config)
	if err != nil {
		return err
	}
	var hash configs.Hash
	if wantPassword {
		if hash, err = askUserPassword(cmd, report.User); err != nil {
			return err
		}
	}
	if !report.DryRun {
		unlock, err := files.lock(cmd.Context())
		if err != nil {
			return err
		}
		defer unlock()
		if files, err = readUserFiles(f.config); err != nil {
			return err
		}
	}
	if err := edit(files, hash); err != nil {
		return err
	}
	for _, pending := range files.edits {
		report.Files = append(report.Files, pending.path)
	}
	outcome := "%s %q in %s; a running gateway takes this up on SIGHUP\n"
	if report.DryRun {
		outcome = "would have %s %q in %s\n"
	} else if err := files.save(); err != nil {
		return err
	}
	return f.print(cmd, report, fmt.Sprintf(outcome, report.Action, report.User, strings.Join(report.Files, " and ")))
}

// print writes the report as JSON if that was asked for, else the text.
func (f *userFlags) print(cmd *cobra.Command, report any, text string) error {
	if f.json {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(report)
	}
	_, err := io.WriteString(cmd.OutOrStdout(), text)
	return err
}

func askUserPassword(cmd *cobra.Command, name string) (configs.Hash, error) {
	var password string
	if stdin := int(os.Stdin.Fd()); term.IsTerminal(stdin) {
		var typed [2]string
		for i, prompt := range [...]string{"Password for " + name + ": ", "Again: "} {
			cmd.PrintErr(prompt)
			line, err := readHidden(cmd, stdin)
			cmd.PrintErrln()
			if err != nil {
				return configs.Hash{}, fmt.Errorf("no password was entered, so nothing was changed (%w)", err)
			}
			typed[i] = line
		}
		if password = typed[0]; typed[1] != password {
			return configs.Hash{}, errors.New("the passwords differ, so nothing was changed; try again")
		}
	} else {
		// A Scanner stops at 64 KiB, which is also the most that MQTT carries.
		lines := bufio.NewScanner(configs.DecodeText(cmd.InOrStdin()))
		if !lines.Scan() && lines.Err() != nil {
			return configs.Hash{}, fmt.Errorf("reading the password from the first line of standard input: %w", lines.Err())
		}
		password = lines.Text()
	}
	if password == "" {
		return configs.Hash{}, errors.New("the password is empty; type one, or give it on standard input")
	}
	return configs.NewHash(password)
}

// readHidden reads a line without echo, and restores the terminal if the command is interrupted.
func readHidden(cmd *cobra.Command, terminal int) (string, error) {
	state, err := term.MakeRaw(terminal)
	if err != nil {
		return "", err
	}
	line, err := term.NewTerminal(struct {
		io.Reader
		io.Writer
	}{cmd.InOrStdin(), io.Discard}, "").ReadPassword("")
	return line, errors.Join(err, term.Restore(terminal, state))
}
