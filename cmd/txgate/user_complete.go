package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/txgate/txgate/gateway/access"
)

// complete offers the shell a config's users, and then the rights to explain.
func (f *userFlags) complete(cmd *cobra.Command, args []string, _ string) (words []string, _ cobra.ShellCompDirective) {
	if len(args) == 1 && cmd.Name() == "explain" {
		for _, right := range access.Rights() {
			words = append(words, right.String())
		}
	} else if len(args) == 0 && cmd.Name() != "add" {
		words = f.userNames()
	}
	return words, cobra.ShellCompDirectiveNoFileComp
}

func (f *userFlags) userNames() []string {
	files, err := readUserFiles(f.config)
	if err != nil {
		return nil
	}
	names := slices.Collect(maps.Keys(files.config.Users))
	if files.passwords != nil {
		names = append(names, files.passwords.Names()...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
