package cli

import (
	"github.com/spf13/pflag"

	"sagent/agent"
	"sagent/userctl"
)

func addStateFlags(flags *pflag.FlagSet, s *agent.StateSettings) {
	flags.StringVar(&s.Dir, "state-dir", "", "keep the accounts, the host keys and root's SSH files in `DIR`, a volume that all replicas share")
	flags.Var(idRange{&s.IDs}, "id-range", "give new users and groups ids from `FIRST-LAST`, which nothing else on the cluster uses")
	flags.StringVar(&s.WorkerKey, "worker-key", "", "a private key `FILE` with which root logs in to the workers")
	flags.StringVar(&s.WorkerKnownHosts, "worker-known-hosts", "", "a known_hosts `FILE` with the workers' host keys")
}

type idRange struct{ value *userctl.IDRange }

func (r idRange) String() string { return r.value.String() }
func (idRange) Type() string     { return "range" }

func (r idRange) Set(text string) (err error) {
	*r.value, err = userctl.ParseIDRange(text)
	return err
}
