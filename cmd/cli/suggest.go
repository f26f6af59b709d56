package cli

import (
	"slices"
	"strings"

	"sagent/internal/spelling"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// habit returns our word for one that people bring from other programs.
func habit(typed string) string {
	switch strings.ToLower(typed) {
	case "useradd", "adduser":
		return "createuser"
	case "ssh":
		return "instance-login"
	case "ls":
		return "list"
	case "rm", "del", "delete", "userdel", "deluser":
		return "remove"
	case "summary":
		return "summarize"
	case "fill":
		return "populate"
	case "node", "nodes", "nodelist", "host", "hosts":
		return "worker"
	case "fanout":
		return "parallel"
	case "a":
		return "all"
	}
	return typed
}

// likelyName is closest, with habits.
func likelyName(typed string, names []string) string {
	if slices.Contains(names, habit(typed)) {
		return habit(typed)
	}
	return closest(typed, names)
}

// likelyCommand returns the one below cmd that typed stands for, or nil.
func likelyCommand(cmd *cobra.Command, typed string) *cobra.Command {
	var names []string
	for _, sub := range cmd.Commands() {
		if at := slices.IndexFunc(sub.Commands(), func(c *cobra.Command) bool { return c.Name() == habit(typed) && !c.Hidden }); at >= 0 {
			return sub.Commands()[at]
		}
		names = append(names, sub.Name())
	}
	if at := slices.Index(names, likelyName(typed, names)); at >= 0 {
		return cmd.Commands()[at]
	}
	return nil
}

// likelyFlag returns the name of the one that typed stands for, or "".
func likelyFlag(cmd *cobra.Command, typed string) string {
	var names []string
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if !f.Hidden {
			names = append(names, f.Name)
		}
	})
	return likelyName(typed, names)
}

// closest returns the name that typed most likely stands for, or "".
func closest(typed string, names []string) string {
	typed = strings.ToLower(typed)
	if len(typed) < 2 || len(typed) > 64 {
		return ""
	}
	best, bestDistance := "", 2+len(typed)/4
	for _, name := range names {
		distance := spelling.Typos(typed, name)
		if len(typed) >= 3 && (strings.Contains("-"+name, "-"+typed) || strings.HasSuffix(name, typed)) {
			distance = min(distance, 1)
		}
		if distance < bestDistance {
			best, bestDistance = name, distance
		}
	}
	return best
}

// pickFrom is the hint for a word that is none of choices.
func pickFrom(typed string, choices []string) string {
	all := "use one of: " + strings.Join(choices, ", ")
	if meant := closest(typed, choices); meant != "" {
		return "did you mean " + meant + "? Otherwise " + all
	}
	return all
}
