package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/gateway/admin"
)

func txCommand() *cobra.Command {
	l := new(apiLink)
	named := []*cobra.Command{
		txShowCommand(l),
		txEndCommand(l, "backout", "Back a transaction out, and tell its client", "Backed out", "Would back out"),
		txEndCommand(l, "commit", "Commit a prepared transaction whose coordinator is lost", "Committed", "Would commit"),
	}
	names := completeFrom(l, "transactions", url.Values{}, func(list admin.TransactionList) (names []string) {
		for _, t := range list.Transactions {
			names = append(names, t.Name)
		}
		return names
	})
	for _, cmd := range named {
		cmd.Args, cmd.ValidArgsFunction = oneName, firstArgument(names)
	}
	group := l.group("tx", "Look at and end the unfinished transactions of a running gateway", append(named, txListCommand(l))...)
	group.PersistentFlags().String("client", "", "only transactions of the client with this `name`")
	group.PersistentFlags().String("owner", "", "only transactions of this `user`")
	group.PersistentFlags().String("state", "", "only transactions in this `state`: open, assembling or pending")
	states := cobra.FixedCompletions([]string{"open", "assembling", "pending"}, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(group.RegisterFlagCompletionFunc("state", states))
	return group
}

func listTransactions(cmd *cobra.Command, l *apiLink, query url.Values) (admin.TransactionList, error) {
	for name, values := range flagQuery(cmd, "client", "owner", "state") {
		query[strings.Replace(name, "owner", "user", 1)] = values
	}
	return callAPI[admin.TransactionList](cmd.Context(), l, http.MethodGet, "transactions", query)
}

// findTransaction returns the path of the one transaction that has the name.
func findTransaction(cmd *cobra.Command, l *apiLink, name string) (string, error) {
	list, err := listTransactions(cmd, l, url.Values{"name": {name}})
	switch {
	case err != nil:
		return "", err
	case list.Total == 0:
		return "", fmt.Errorf("no unfinished transaction is named %q; it may have ended, so see \"txgate tx list\"", name)
	case list.Total > 1:
		return "", fmt.Errorf("%d transactions are named %q; choose with --client, --owner or --state, as \"txgate tx list\" shows them", list.Total, name)
	}
	return "transactions/" + list.Transactions[0].ID, nil
}

func stateText(t admin.Transaction) string {
	switch {
	case t.Prepared:
		return "pending (prepared)"
	case t.Remote != "":
		return fmt.Sprintf("%s (%s)", t.State, t.Remote)
	}
	return string(t.State)
}

func txListCommand(l *apiLink) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List unfinished transactions, the oldest first",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := listTransactions(cmd, l, flagQuery(cmd, "limit"))
			if err != nil {
				return err
			}
			return printAnswer(cmd, l, list, func(out *table) {
				out.row("NAME", "CLIENT", "OWNER", "STATE", "AGE", "OPERATIONS", "STAGED")
				for _, t := range list.Transactions {
					out.row(t.Name, t.Client, t.User, stateText(t), ageText(t.AgeSeconds), strconv.Itoa(t.Count), sizeText(t.StagedBytes))
				}
				if more := list.Total - len(list.Transactions); more > 0 {
					out.linef("and %d more; raise --limit", more)
				}
			})
		},
	}
	cmd.Flags().Int("limit", 100, "list at most this many")
	return cmd
}

func txShowCommand(l *apiLink) *cobra.Command {
	return &cobra.Command{
		Use:   "show NAME",
		Short: "Show a transaction and its operations",
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := findTransaction(cmd, l, args[0])
			if err != nil {
				return err
			}
			t, err := callAPI[admin.TransactionDetail](cmd.Context(), l, http.MethodGet, path, nil)
			if err != nil {
				return err
			}
			return printAnswer(cmd, l, t, func(out *table) {
				out.field("Name", t.Name)
				out.field("Client", t.Client)
				out.field("Owner", t.User)
				out.field("State", stateText(t.Transaction))
				out.field("Began", fmt.Sprintf("%s (%s ago)", momentText(t.Began), ageText(t.AgeSeconds)))
				out.field("Times out", momentText(t.Deadline))
				out.row()
				out.row("ID", "KIND", "SIZE", "WHERE")
				for _, op := range t.Operations {
					if op.Parts > 0 {
						op.Targets = []string{countOf(int64(op.Parts), "part") + " so far"}
					}
					out.row(op.ID, op.Kind, sizeText(op.Size), strings.Join(op.Targets, ", "))
				}
			})
		},
	}
}

func txEndCommand(l *apiLink, verb, short, did, would string) *cobra.Command {
	cmd := &cobra.Command{
		Use:   verb + " NAME",
		Short: short,
		RunE: func(cmd *cobra.Command, args []string) error {
			path, err := findTransaction(cmd, l, args[0])
			if err != nil {
				return err
			}
			t, err := callAPI[admin.Resolved](cmd.Context(), l, http.MethodPost, path+"/"+verb, flagQuery(cmd, "force", "dry-run"))
			if err != nil {
				return err
			}
			return printAnswer(cmd, l, t, func(out *table) {
				out.linef("%s %s of client %s, with %s.", tense(t.DryRun, did, would), t.Name, t.Client, countOf(int64(t.Count), "operation"))
			})
		},
	}
	cmd.Flags().Bool("force", false, "decide a prepared transaction, though its coordinator may have decided otherwise")
	addDryRun(cmd)
	return cmd
}
