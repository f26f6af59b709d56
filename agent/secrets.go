package agent

import (
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"sagent/agent/internal/mounttable"
	"sagent/agent/internal/sackd"
	"sagent/agent/internal/secrets"
)

const (
	secretsInterval = time.Second
	// teamFileWait is how long the team file's volume may hold up the start.
	teamFileWait = 2 * time.Second
)

// secret is a file that no user may read.
type secret struct {
	what, path string
	// essential means that it gives power over others, so that users stay out while they could read it.
	essential bool
}

// secretWatch keeps the secrets from users.
type secretWatch struct {
	tree   secrets.Tree
	covers *secrets.Covers
	jail   *mountedJail // nil without one
	log    *slog.Logger
	plan   *plan
	// changed gets a token after each look at the essential secrets.
	changed chan struct{}

	mu       sync.Mutex
	hostKeys []string
	exposed  map[bool][]string // the faults, by whether the secret is essential
	looking  sync.Mutex        // held during a look at the essential secrets
}

// watchSecrets returns once it has hidden what it can.
func (d *daemon) watchSecrets(ctx context.Context) *secretWatch {
	p := d.plan
	w := &secretWatch{
		covers: &secrets.Covers{Dir: stateDir + "/hidden"}, jail: d.jail, log: d.log, plan: p,
		changed: make(chan struct{}, 1), exposed: map[bool][]string{},
	}
	ids := people{d.jail.root(), p.sackd.User}
	w.tree = secrets.Tree{IsUser: ids.isUser, HasUsers: ids.inGroup}
	if j := d.jail; j != nil {
		w.tree.Root = j.ns.Root()
		w.tree.Cover = func(path, own string) error { return w.covers.Add(j.ns.Dir+path, own, j.ns.Do) }
	} else if p.env.inContainer() { // on a plain host the mount would outlive the daemon
		w.tree.Cover = func(path, own string) error { return w.covers.Add(path, own, func(f func()) { f() }) }
	}
	w.lookAtEssential()
	go every(ctx, secretsInterval, w.lookAtEssential)
	if p.Users.File != "" {
		looked := make(chan struct{}, 1)
		go every(ctx, secretsInterval, func() { w.look(false); wake(looked) })
		select {
		case <-looked:
		case <-time.After(teamFileWait):
		}
	}
	return w
}

func (w *secretWatch) setHostKeys(paths []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.hostKeys = paths
}

func (w *secretWatch) lookAtEssential() {
	w.looking.Lock()
	defer w.looking.Unlock()
	w.covers.Update()
	w.look(true)
	wake(w.changed)
}

func (w *secretWatch) list() (all []secret) {
	add := func(what string, essential bool, paths ...string) {
		for _, path := range paths {
			if abs, err := filepath.Abs(path); err == nil && path != "" && !slices.ContainsFunc(all, func(s secret) bool { return s.path == abs }) {
				all = append(all, secret{what, abs, essential})
			}
		}
	}
	p := w.plan
	add("the Slurm key", true, p.sackd.KeyFile.Path, p.SlurmKey, p.SlurmJWKS, sackd.LocalKey, sackd.LocalJWKS)
	add("root's key for the workers", true, p.State.WorkerKey)
	// A plain host's sssd is not the daemon's, and refuses such a config itself.
	if p.env.inContainer() {
		snippets, _ := filepath.Glob(sssdSnippets + "/*.conf") // the pattern is good
		add("sssd's config", true, append(snippets, sssdConf, p.namedSSSDConf())...)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	add("the host key", true, w.hostKeys...)
	add("the team file", false, p.Users.File)
	return all
}

// look hides the secrets of one kind, and notes those that it cannot.
func (w *secretWatch) look(essential bool) {
	faults := w.hideAll(essential)
	if len(faults) == 0 && essential && w.rootOnly() {
		faults = w.hideAll(essential) // a file that is being swapped seems gone for a moment
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, fault := range faults {
		if !slices.Contains(w.exposed[essential], fault) {
			w.log.Error(fault)
		}
	}
	if essential && len(faults) == 0 && len(w.exposed[true]) > 0 {
		w.log.Info("no user can read a key or sssd's config any more")
	}
	w.exposed[essential] = faults
}

func (w *secretWatch) hideAll(essential bool) (faults []string) {
	list := w.list()
	for _, s := range list {
		if s.essential == essential && !w.hide(s, list) {
			faults = append(faults, s.fault(w.plan.NoSSHD))
		}
	}
	return faults
}

// hide reports whether s is out of users' reach.
func (w *secretWatch) hide(s secret, list []secret) bool {
	for _, f := range w.places(s) {
		if !w.tree.Exposed(f) {
			continue
		}
		var all []secrets.File
		for _, other := range list {
			all = append(all, w.places(other)...)
		}
		how := w.tree.Hide(f, all, s.essential)
		if how == "" {
			return false
		}
		w.log.Warn("users could read "+s.what+" "+s.path+", so the daemon "+how, "hint", "mount it with mode 0400")
	}
	return true
}

// places returns where sessions could find s.
func (w *secretWatch) places(s secret) (all []secrets.File) {
	own, err := filepath.EvalSymlinks(s.path)
	if err != nil {
		return nil
	}
	if w.jail == nil {
		return []secrets.File{{Path: own, Own: own}}
	}
	if rest, ok := mounttable.Below(w.jail.ns.Dir, own); ok {
		all = append(all, secrets.File{Path: rest, Own: own})
	}
	for _, m := range w.jail.ns.States() {
		if path, ok := w.jail.ns.Shows(m, own); ok {
			all = append(all, secrets.File{Path: path, Own: own})
		}
	}
	return all
}

func (s secret) fault(noSSHD bool) string {
	fault := "users can read " + s.what + " " + s.path
	if s.essential && !noSSHD {
		fault = "only root may log in, since " + fault
	}
	return fault + "; give it to root with mode 0400 (in Kubernetes, set defaultMode: 0400 on its volume, and no fsGroup)"
}

// rootOnly reports whether users must stay out.
func (w *secretWatch) rootOnly() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.exposed[true]) > 0
}

// addTo returns the faults that last.
func (w *secretWatch) addTo(s *Status) []string {
	s.RootOnly = w.rootOnly() && !w.plan.NoSSHD
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Concat(w.exposed[true], w.exposed[false])
}
