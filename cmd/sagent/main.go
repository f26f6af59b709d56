// Command sagent is a node agent for Slurm on Kubernetes.
package main

import (
	"os"

	"sagent/cmd/cli"
)

func main() {
	os.Exit(cli.Main())
}
