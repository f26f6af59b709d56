package doctor

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sagent/agent/internal/slurmrpc"
	"sagent/internal/slurm"
)

// tryConf has scontrol read the config. It takes the controller's own copy, since a sackd that dies of it may leave none.
func (n *node) tryConf() error {
	cluster := n.slurm
	if served := n.contact().Served; served != nil && n.given != nil {
		dir, err := n.tempDir()
		for _, f := range served {
			if err == nil && f.Exists && !f.Executable {
				err = os.WriteFile(filepath.Join(dir, filepath.Base(f.Name)), f.Content, 0o600)
			}
		}
		if err != nil {
			return err
		}
		cluster.Conf = filepath.Join(dir, "slurm.conf")
	} else if n.conf == nil {
		return errors.New("there is no slurm.conf yet")
	}
	_, err := ask(n, cluster.Version)
	return err
}

func isUnknownKey(err error) bool { return errors.As(err, new(slurm.UnknownKeyError)) }

type confFacts struct {
	// here is 0 if it is not known.
	here slurmrpc.Version
	err  error
}

func checkSlurmConf(n *node) Result {
	here, _ := n.version() // the versions check reports the error
	return confFacts{here, n.confErr()}.judge()
}

func (f confFacts) judge() Result {
	unknown, isUnknown := errors.AsType[slurm.UnknownKeyError](f.err)
	switch {
	case f.err == nil:
		return ok("this Slurm knows each of its keys")
	case !isUnknown:
		return skipped(f.err.Error()) // the versions and sackd checks have the other causes
	}
	here, keys, needed, allKnown := "this Slurm", []string{}, f.here, true
	if f.here != 0 {
		here = "Slurm " + f.here.String()
	}
	for _, key := range unknown.Keys {
		if first := firstRelease(key); first > f.here {
			key, needed = fmt.Sprintf("%s (from Slurm %s)", key, first), max(needed, first)
		} else {
			allKnown = false
		}
		keys = append(keys, key)
	}
	image := "the controller's Slurm release"
	if allKnown {
		image = "Slurm " + needed.String() + " or later, and no newer than the controller's"
	}
	return failed("slurm.conf has "+strings.Join(keys, ", ")+", which "+here+" does not know, so none of its commands starts",
		"use an image with "+image+"; or take that out of slurm.conf")
}

// firstRelease is from read_config.c of each release. It is 0 for any other key.
func firstRelease(key string) slurmrpc.Version {
	for release, keys := range map[string]string{
		"24.05": "ExclusiveTopo HashPlugin RestrictedCoresPerGPU TLSParameters TLSType",
		"24.11": "CertmgrParameters CertmgrType DataParserParameters",
		"25.05": "CertgenParameters CertgenType EpilogTimeout PrologTimeout Topology",
		"25.11": "CliFilterParameters GresConf HttpParserType JobCompPassScript MetricsType NamespaceType Parameters UrlParserType",
		"26.05": "Exclusive HealthCheckTimeout LicenseParameters MetricsAuthUsers MetricsParameters PowerAction SlurmctldHttpAuthParameters SlurmdHttpAuthParameters",
	} {
		if slices.Contains(strings.Fields(strings.ToLower(keys)), strings.ToLower(key)) {
			version, _ := slurmrpc.ParseVersion("slurm " + release)
			return version
		}
	}
	return 0
}
