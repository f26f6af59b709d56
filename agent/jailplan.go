package agent

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"sagent/agent/internal/jailfs"
	"sagent/internal/hint"
	"sagent/internal/textfile"
)

const maxJailFlags = 256

// jailPlan is JailSettings, checked and with absolute paths.
type jailPlan struct {
	jailfs.Spec
	env   environment
	hooks []string
}

func (p *plan) settleJail() (err error) {
	s := p.Jail
	if s.Dir == "" {
		if s.Upper != "" || len(s.Binds)+len(s.Hooks) > 0 {
			return hint.With(errors.New("--jail-upper, --jail-bind and --jail-hook need a jail"), "pass --jail DIR")
		}
		return nil
	}
	if p.jail, err = newJailPlan(s, p.env, p.Auth); err != nil {
		return err
	}
	for _, key := range []string{p.sackd.KeyFile.Path, p.SlurmKey, p.SlurmJWKS} {
		if path, err := filepath.Abs(key); err == nil && key != "" {
			p.jail.Secrets = append(p.jail.Secrets, path)
		}
	}
	return nil
}

func newJailPlan(s JailSettings, env environment, auth Auth) (j *jailPlan, err error) {
	j = &jailPlan{env: env, hooks: s.Hooks, Spec: jailfs.Spec{Find: env.find, HideSlurmConf: auth == AuthSlurm, Secrets: []string{stateDir}}}
	if len(s.Binds)+len(s.Hooks) > maxJailFlags {
		return nil, hint.With(fmt.Errorf("there are more than %d of --jail-bind and --jail-hook", maxJailFlags), "mount a directory that holds them, or use a hook")
	}
	if j.Dir, err = filepath.Abs(s.Dir); err != nil {
		return nil, err
	}
	if top, _ := filepath.EvalSymlinks(j.Dir); top == "/" {
		return nil, hint.With(errors.New("the jail cannot be /"), "name the shared volume, such as /mnt/jail")
	}
	if j.Upper, err = filepath.Abs(cmp.Or(s.Upper, j.Dir+".upper")); err != nil {
		return nil, err
	}
	for _, text := range s.Binds {
		m, err := jailfs.ParseBind(text)
		if err != nil {
			return nil, err
		}
		j.Binds = append(j.Binds, m)
	}
	return j, nil
}

// check looks at the container's files, so that a mistake does not wait for the jail.
func (j *jailPlan) check() error {
	if info, err := os.Stat(j.Dir); err == nil && !info.IsDir() {
		return hint.With(fmt.Errorf("the jail %s is not a directory", j.Dir), "name the shared volume, such as /mnt/jail")
	}
	for _, m := range j.Binds {
		if _, err := os.Stat(m.Source); err != nil {
			return hint.With(fmt.Errorf("cannot use --jail-bind: %w", textfile.Plain(err)), "the source is a path of the container: mount it there first")
		}
	}
	var found []string
	for _, hook := range j.hooks {
		path := j.env.command(hook)
		if path == "" {
			return hint.With(fmt.Errorf("the jail hook %q is not found or not executable", hook),
				"name one program of the container, without arguments; a ConfigMap needs defaultMode: 0755")
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return err
		}
		found = append(found, path)
	}
	j.hooks = found
	return nil
}

// runHooks has run start each hook in the jail's namespace, and stops at the first that fails.
func (j *jailPlan) runHooks(dir string, run func(argv, env []string) error) error {
	// A hook that calls `sagent jail exec` would otherwise run itself without end.
	env := append(j.env.without("SAGENT_JAIL", "SAGENT_JAIL_HOOK").forChildren(), "SAGENT_JAIL="+dir)
	for _, hook := range j.hooks {
		if err := run([]string{hook, dir}, env); err != nil {
			return hint.With(fmt.Errorf("a jail hook failed: %w", err), "correct it, or leave it out; a script needs a #! line and no CRLF line ends")
		}
	}
	return nil
}
