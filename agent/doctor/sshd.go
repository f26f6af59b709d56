package doctor

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"sagent/agent"
	"sagent/agent/internal/environ"
	"sagent/internal/paths"
	"sagent/sshd"
)

// sshdFacts are what sshd makes of the config and the host keys as they are on disk now.
type sshdFacts struct {
	// absent is the result where there is nothing to look at.
	absent Result
	origin string
	// readErr is from gathering the files. refusal and keyComplaints are sshd's own words.
	readErr       error
	refusal       string
	keyComplaints []string
	keys          []string
	// ephemeral is a key that goes with the container.
	ephemeral string
	// running means that the daemon runs an sshd, and probeErr why that does not serve.
	running  bool
	probeErr error
}

func (n *node) testSSHD() (f sshdFacts) {
	path := findDaemon("sshd")
	switch f.running = n.child("sshd") != nil; {
	case !f.running && (n.daemon != nil || n.NoSSHD || path == ""):
		return sshdFacts{absent: skipped("no sshd runs here")}
	case n.inJail || !n.root:
		return sshdFacts{absent: unchecked("sshd's files cannot be read from here", asRoot)}
	}
	source, config, err := n.readSSHD()
	if f.readErr = err; err != nil {
		return f
	}
	dir, err := n.tempDir()
	if err == nil {
		dir = filepath.Join(dir, "sshd")
		err = config.Stage(dir)
	}
	if err != nil {
		return sshdFacts{absent: unchecked("cannot make a copy for sshd to test: "+err.Error(), "make /dev/shm or /tmp writable")}
	}
	ctx, cancel := context.WithTimeout(n.ctx, askLimit)
	defer cancel()
	var complaints bytes.Buffer
	test := exec.CommandContext(ctx, path, append([]string{"-T"}, source.CommandLine(path, dir)[1:]...)...)
	test.Stderr = &complaints
	effective, err := test.Output()
	f.origin = config.Origin()
	f.classify(strings.Split(config.Explain(dir, complaints.String()), "; "), err)
	for _, key := range hostKeysIn(string(effective)) {
		if paths.Exists(key) {
			f.keys = append(f.keys, config.Explain(dir, key))
		}
	}
	if i := slices.IndexFunc(f.keys, onOverlay); i >= 0 && f.running {
		f.ephemeral = f.keys[i]
	}
	if f.running && err == nil {
		f.probeErr = new(sshd.Prober).Probe(ctx, sshd.Listeners(string(effective)))
	}
	return f
}

// hostKeysIn reads the output of `sshd -T`.
func hostKeysIn(effective string) (paths []string) {
	for line := range strings.Lines(effective) {
		if keyword, path, _ := strings.Cut(strings.TrimSpace(line), " "); strings.EqualFold(keyword, "hostkey") {
			paths = append(paths, path)
		}
	}
	return paths
}

func (n *node) readSSHD() (sshd.Source, *sshd.Config, error) {
	words, err := environ.List(n.Env).Words("SSHD_OPTIONS")
	keyDir := agent.DefaultHostKeyDir
	if err == nil && n.jail != "" && n.daemon != nil {
		keyDir, err = securejoin.SecureJoin(n.jail, keyDir)
	}
	if n.StateDir != "" {
		keyDir = filepath.Join(n.StateDir, "host-keys")
	}
	file := n.SSHDConfig
	if own := "/etc/ssh/sshd_config"; file == "" && n.daemon == nil && n.given == nil && paths.Exists(own) {
		file = own // only the daemon would use its built-in config in place of the package's
	}
	source := sshd.NewSource(file, cmp.Or(n.HostKeyDir, keyDir), slices.Concat(words, n.SSHDArgs))
	if err != nil {
		return source, nil, err
	}
	config, err := source.Read()
	return source, config, err
}

// classify tells sshd's complaints about keys from those about the config, which it reads first.
func (f *sshdFacts) classify(complaints []string, exit error) {
	var others []string
	parsed := false
	for _, line := range complaints {
		switch lower := strings.ToLower(line); {
		case strings.Contains(lower, "no hostkeys available"), strings.Contains(lower, "missing privilege separation directory"):
			parsed = true // the daemon makes both when it starts
		case strings.Contains(lower, "host key"), strings.Contains(lower, "host certificate"):
			f.keyComplaints = append(f.keyComplaints, line)
		case line != "":
			others = append(others, line)
		}
	}
	if exit != nil && !parsed {
		f.refusal = cmp.Or(strings.Join(others, "; "), exit.Error())
	}
}

func onOverlay(path string) bool {
	var about unix.Statfs_t
	return unix.Statfs(path, &about) == nil && about.Type == unix.OVERLAYFS_SUPER_MAGIC
}

func checkSSHDConfig(n *node) Result { return n.sshd().judgeConfig() }

func (f sshdFacts) judgeConfig() Result {
	switch {
	case f.absent.State != "":
		return f.absent
	case errors.Is(f.readErr, sshd.ErrHostKey):
		return skipped("sshd cannot test it without its host keys")
	case f.readErr != nil:
		return failure(f.readErr, "correct SSHD_OPTIONS")
	case f.refusal != "":
		return failed("sshd refuses it: "+f.refusal, "correct "+f.origin+", SSHD_OPTIONS or --sshd-arg before the pod restarts; an sshd that runs keeps its last good config")
	case f.probeErr != nil:
		return failed(f.probeErr.Error(), "see sshd's lines in the daemon's log, and check that nothing else has its port")
	}
	return ok("sshd accepts " + f.origin)
}

func checkHostKeys(n *node) Result { return n.sshd().judgeKeys() }

func (f sshdFacts) judgeKeys() Result {
	const persist = "mount host keys from a Secret in /etc/ssh, or point --host-key-dir at a volume"
	switch {
	case f.absent.State != "":
		return f.absent
	case errors.Is(f.readErr, sshd.ErrHostKey):
		return failure(f.readErr, persist)
	case f.readErr != nil || f.refusal != "":
		return skipped("sshd does not get as far as its keys")
	case f.keyComplaints != nil && (f.running || strings.Contains(f.keyComplaints[0], `": `)): // with a reason, it is more than absent
		return failed("sshd says: "+f.keyComplaints[0], "put the whole private key there, without a passphrase")
	case f.keys == nil && f.running:
		return failed("there is no host key", persist)
	case f.keys == nil:
		return skipped("no daemon runs sshd here, and sshd lists no key; the daemon makes one if it must")
	case f.ephemeral != "":
		return warning(f.ephemeral+" goes with the container, and users are then warned of a changed key", persist)
	}
	return ok("sshd loads " + strings.Join(f.keys, ", "))
}
