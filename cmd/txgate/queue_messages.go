package main

import (
	"cmp"
	"fmt"
	"net/http"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/gateway/admin"
)

func addSelection(cmd *cobra.Command, limit int) {
	cmd.Flags().String("id", "", "only the message with this `id`")
	cmd.Flags().String("origin", "", "only dead letters from this `origin`")
	cmd.Flags().String("reason", "", "only dead letters with this `reason`")
	cmd.Flags().Int("limit", limit, "stop after this many messages")
}

func queueBrowseCommand(l *apiLink) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "browse QUEUE",
		Short: "List a queue's messages, changing nothing",
		RunE: func(cmd *cobra.Command, args []string) error {
			const pageSize, tableBytes = 1000, "60"
			query := flagQuery(cmd, "id", "origin", "reason", "max", "cursor")
			if !query.Has("max") && !l.json && !query.Has("id") {
				query.Set("max", tableBytes)
			}
			limit, _ := cmd.Flags().GetInt("limit")
			var all admin.MessagePage
			for more := true; more; more = all.Next != "" && len(all.Messages) < limit {
				query.Set("limit", strconv.Itoa(min(limit-len(all.Messages), pageSize)))
				page, err := callAPI[admin.MessagePage](cmd.Context(), l, http.MethodGet, queuePath(args[0])+"/messages", query)
				if err != nil {
					return err
				}
				all.Messages, all.Next = append(all.Messages, page.Messages...), page.Next
				query.Set("cursor", page.Next)
			}
			return printAnswer(cmd, l, all, func(out *table) { listMessages(out, all) })
		},
	}
	addSelection(cmd, 20)
	cmd.Flags().Int("max", 0, "show this many `bytes` of each body (default 60, or 1024 with --json or --id)")
	cmd.Flags().String("cursor", "", "go on from the `next` of earlier JSON")
	return cmd
}

func listMessages(out *table, page admin.MessagePage) {
	deadLetters := false
	for _, m := range page.Messages {
		deadLetters = deadLetters || m.Origin != ""
	}
	row := func(id, committed, from, size, origin, reason, body string) {
		if deadLetters {
			out.row(id, committed, from, size, origin, reason, body)
		} else {
			out.row(id, committed, from, size, body)
		}
	}
	row("ID", "COMMITTED", "FROM", "SIZE", "ORIGIN", "REASON", "BODY")
	for _, m := range page.Messages {
		body := *cmp.Or(m.Body, new(fmt.Sprintf("(hex) %x", m.Body64)))
		if m.More {
			body += "…"
		}
		row(m.ID, momentText(m.Committed), m.From, sizeText(m.Size), m.Origin, m.Reason, body)
	}
	if page.Next != "" {
		out.row("There are more; raise --limit.")
	}
}

func queuePurgeCommand(l *apiLink) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge QUEUE",
		Short: "Delete a queue's messages, except those out with a consumer",
		RunE: func(cmd *cobra.Command, args []string) error {
			query := flagQuery(cmd, "id", "origin", "reason", "limit", "dry-run")
			done, err := callAPI[admin.Removal](cmd.Context(), l, http.MethodPost, queuePath(args[0])+"/purge", query)
			if err != nil {
				return err
			}
			return printAnswer(cmd, l, done, func(out *table) { describeRemoval(out, done, "Deleted", "Would delete") })
		},
	}
	addSelection(cmd, 0)
	addDryRun(cmd)
	return cmd
}

func describeRemoval(out *table, done admin.Removal, did, would string) {
	out.linef("%s %s (%s) from %s, leaving %s.", tense(done.DryRun, did, would),
		countOf(done.Messages, "message"), sizeText(done.Bytes), done.Queue, countOf(done.Left, "message"))
	if done.Claimed > 0 {
		out.linef("Consumers hold %d of those.", done.Claimed)
	}
}

func queueRedriveCommand(l *apiLink) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "redrive QUEUE",
		Short:   "Send dead letters back to where they came from",
		Example: "  txgate queue redrive dead --origin orders --dry-run",
		RunE: func(cmd *cobra.Command, args []string) error {
			query := flagQuery(cmd, "id", "origin", "reason", "limit", "to", "dry-run")
			done, err := callAPI[admin.Redriven](cmd.Context(), l, http.MethodPost, queuePath(args[0])+"/redrive", query)
			if err != nil {
				return err
			}
			err = printAnswer(cmd, l, done, func(out *table) {
				describeRemoval(out, done.Removal, "Redrove", "Would redrive")
				listReasons(out, done.Kept, "WHY THEY STAY")
			})
			if err == nil && len(done.Kept) > 0 && !done.DryRun {
				return fmt.Errorf("some messages stayed on %s; mend the cause, or name another queue with --to", done.Queue)
			}
			return err
		},
	}
	addSelection(cmd, 0)
	addDryRun(cmd)
	cmd.Flags().String("to", "", "move the messages to this `queue`, whatever their origin")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("to", completeQueues(l)))
	return cmd
}
