package main

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"github.com/txgate/txgate/gateway/admin"
)

func queueCommand() *cobra.Command {
	l := new(apiLink)
	named := []*cobra.Command{queueShowCommand(l), queueBrowseCommand(l), queuePurgeCommand(l), queueRedriveCommand(l), queueRemoveCommand(l)}
	for _, cmd := range named {
		cmd.Args, cmd.ValidArgsFunction = oneName, firstArgument(completeQueues(l))
	}
	return l.group("queue", "Look at and manage the queues of a running gateway", append(named, queueListCommand(l))...)
}

func completeQueues(l *apiLink) cobra.CompletionFunc {
	return completeFrom(l, "queues", url.Values{}, func(list admin.QueueList) (names []string) {
		for _, q := range list.Queues {
			names = append(names, q.Name)
		}
		return names
	})
}

// queuePath escapes dots too, since "." and ".." are valid names.
func queuePath(name string) string {
	return "queues/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

func rateText(rate float64) string { return humanize.CommafWithDigits(rate, 1) }

func queueListCommand(l *apiLink) *cobra.Command {
	cmd := &cobra.Command{
		Use:               "list",
		Short:             "List queues with their depths and rates",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			list, err := callAPI[admin.QueueList](cmd.Context(), l, http.MethodGet, "queues", flagQuery(cmd, "search", "sort", "limit"))
			if err != nil {
				return err
			}
			return printAnswer(cmd, l, list, func(out *table) {
				out.row("QUEUE", "DEPTH", "READY", "DELAYED", "CLAIMED", "SIZE", "IN/S", "OUT/S", "CONSUMERS")
				for _, q := range list.Queues {
					out.row(q.Name, humanize.Comma(q.Depth), humanize.Comma(q.Ready), humanize.Comma(q.Delayed), humanize.Comma(q.Claimed),
						sizeText(q.Bytes), rateText(q.PutRate), rateText(q.ConsumeRate), strconv.Itoa(q.Consumers))
				}
				if more := list.Total - len(list.Queues); more > 0 {
					out.linef("and %d more", more)
				}
			})
		},
	}
	orders := []string{"name", "depth", "bytes", "put_rate", "consume_rate", "stalled_seconds"}
	cmd.Flags().String("search", "", "only queues whose name has this `text`")
	cmd.Flags().String("sort", "name", "the `order`: "+strings.Join(orders, ", "))
	cmd.Flags().Int("limit", 0, "list at most this many")
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc("sort", cobra.FixedCompletions(orders, cobra.ShellCompDirectiveNoFileComp)))
	return cmd
}

func queueShowCommand(l *apiLink) *cobra.Command {
	return &cobra.Command{
		Use:   "show QUEUE",
		Short: "Show a queue's figures and limits, and the reasons of its dead letters",
		RunE: func(cmd *cobra.Command, args []string) error {
			q, err := callAPI[admin.Queue](cmd.Context(), l, http.MethodGet, queuePath(args[0]), nil)
			var why admin.ReasonList
			if err == nil && q.HoldsDeadLetters && !l.json {
				why, err = callAPI[admin.ReasonList](cmd.Context(), l, http.MethodGet, queuePath(args[0])+"/reasons", nil)
			}
			if err != nil {
				return err
			}
			return printAnswer(cmd, l, q, func(out *table) {
				describeQueue(out, q)
				listReasons(out, why.Reasons, "REASON")
				if len(why.Reasons) > 0 && !why.Complete {
					out.row("Only the first messages were counted.")
				}
			})
		},
	}
}

func describeQueue(out *table, q admin.Queue) {
	n := humanize.Comma
	out.field("Queue", q.Name)
	out.field("Depth", fmt.Sprintf("%s (%s ready, %s delayed, %s claimed)", n(q.Depth), n(q.Ready), n(q.Delayed), n(q.Claimed)))
	out.field("Size", sizeText(q.Bytes))
	out.field("Consumers", strconv.Itoa(q.Consumers))
	out.field("Rates", fmt.Sprintf("%s in and %s out a second", rateText(q.PutRate), rateText(q.ConsumeRate)))
	out.field("Totals", fmt.Sprintf("%s put, %s consumed, %s dead-lettered", n(q.Put), n(q.Consumed), n(q.DeadLettered)))
	if q.StalledSeconds > 0 {
		out.field("Unconsumed for", ageText(q.StalledSeconds))
	}
	if q.MaxDepth > 0 {
		out.field("Max depth", n(q.MaxDepth))
	}
	if q.MaxBytes > 0 {
		out.field("Max bytes", sizeText(q.MaxBytes))
	}
	if q.MaxDeliveries > 0 {
		out.field("Max deliveries", strconv.Itoa(q.MaxDeliveries))
	}
	out.field("Dead letters to", q.DeadLetter)
	if !q.Configured {
		out.row("It has left the config, and its messages wait untouched.")
	}
}

func listReasons(out *table, reasons []admin.Reason, heading string) {
	if len(reasons) > 0 {
		out.row()
		out.row("MESSAGES", "ORIGIN", heading)
	}
	for _, r := range reasons {
		out.row(humanize.Comma(r.Count), r.Origin, r.Reason)
	}
}

func queueRemoveCommand(l *apiLink) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "remove QUEUE",
		Short: "Forget an empty queue, so that it no longer counts against its maker",
		RunE: func(cmd *cobra.Command, args []string) error {
			done, err := callAPI[admin.RemovedQueue](cmd.Context(), l, http.MethodDelete, queuePath(args[0]), flagQuery(cmd, "dry-run"))
			if err != nil {
				return err
			}
			return printAnswer(cmd, l, done, func(out *table) {
				out.linef("%s %s and its totals.", tense(done.DryRun, "Forgot", "Would forget"), done.Queue)
			})
		},
	}
	addDryRun(cmd)
	return cmd
}

func addDryRun(cmd *cobra.Command) {
	cmd.Flags().Bool("dry-run", false, "say what would change, and change nothing")
}
