package main

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/configs"
	"github.com/txgate/txgate/gateway/access"
	"github.com/txgate/txgate/queueside"
)

func userExplainCommand(flags *userFlags) *cobra.Command {
	var clientID string
	cmd := &cobra.Command{
		Use:   "explain NAME [RIGHT TARGET]",
		Short: "Name the rule that grants or denies a right, or list a user's rules",
		Long: "RIGHT is put or get with a queue, publish with a topic, subscribe with a topic or a\n" +
			"filter, or call with a service.",
		Example: "  txgate user explain bob publish /happy/christmas/secret --config txgate.yaml",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 && len(args) != 3 {
				return errors.New("give a user, or a user, a right and a target, as in: txgate user explain bob put orders")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			files, err := readUserFiles(flags.config)
			if err != nil {
				return err
			}
			authority, err := access.New(files.config)
			if err != nil {
				return err
			}
			user := authority.Principal(args[0], clientID)
			switch {
			case !user.Valid():
				return files.noSuchUser(args[0])
			case len(args) == 1:
				return flags.listRules(cmd, user)
			}
			return flags.explain(cmd, user, args[1], args[2])
		},
	}
	cmd.Flags().StringVar(&clientID, "client-id", "", "the MQTT client `id`, for %c in the ACL file")
	return cmd
}

func (f *userFlags) explain(cmd *cobra.Command, user *access.Principal, rightName, target string) error {
	right, known := access.ParseRight(rightName)
	switch {
	case !known:
		return fmt.Errorf("unknown right %q; use put, get, publish, subscribe or call", rightName)
	case right == access.Subscribe && !configs.ValidFilter(target):
		return fmt.Errorf("%q is not a topic filter; + and # each take a whole level, and # comes last", target)
	case right == access.Publish && !queueside.ValidTopic(target):
		return fmt.Errorf("%q cannot be published to; name one topic, without + or #", target)
	case !right.OnTopics() && !queueside.ValidQueueName(target):
		return fmt.Errorf("%q is not a name; use letters, digits, '.', '_' and '-'", target)
	}
	explanation, verdict := user.Explain(right, target), "refused"
	if explanation.Allowed {
		verdict = "allowed"
	}
	return f.print(cmd, explanation, verdict+": "+explanation.Reason+"\n")
}

func (f *userFlags) listRules(cmd *cobra.Command, user *access.Principal) error {
	report := struct {
		User  string        `json:"user"`
		Admin bool          `json:"admin"`
		Rules []access.Rule `json:"rules"`
	}{user.Name(), user.Admin(), user.Rules()}

	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "EFFECT\tRIGHT\tPATTERN\tFROM\tPLACE")
	for _, rule := range report.Rules {
		effect := "grant"
		if rule.Deny {
			effect = "deny"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s:%d\n", effect, rule.Right, rule.Pattern, rule.Owner, rule.File, rule.Line)
	}
	if report.Admin {
		fmt.Fprintln(table, "The user is an admin.")
	}
	if err := table.Flush(); err != nil {
		return err
	}
	return f.print(cmd, report, text.String())
}
