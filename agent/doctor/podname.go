package doctor

import (
	"context"
	"debug/elf"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// podNameFacts are about the name by which the controller calls a running srun.
type podNameFacts struct {
	// name is "" where srun sends an address.
	name string
	// found and controller are the full names under which DNS has this node and the controller, or "".
	found, controller string
	inContainer       bool
}

func checkPodName(n *node) Result {
	srun, err := exec.LookPath("srun")
	switch {
	case err != nil:
		return skipped("srun is not installed")
	case n.isWorker():
		return skipped("this is a worker, whose address the controller has")
	}
	host, _ := os.Hostname() // it cannot fail on Linux
	f := podNameFacts{inContainer: onOverlay("/") || n.inJail}
	if f.name, _, _ = strings.Cut(host, "."); sendsAddress(srun) {
		f.name = n.getenv("SAGENT_SRUN_HOST")
	}
	if _, err := netip.ParseAddr(f.name); err == nil || f.name == "" {
		return podNameFacts{}.judge()
	}
	ctx, cancel := context.WithTimeout(n.ctx, commandLimit)
	defer cancel()
	resolver, _ := os.ReadFile("/etc/resolv.conf") // without it there is no search list
	domains := searchDomains(string(resolver))
	f.found = findInDNS(ctx, f.name, domains)
	if all := n.controllers(); len(all) > 0 {
		f.controller = findInDNS(ctx, all[0].Host, domains)
	}
	return f.judge()
}

// sendsAddress reports whether srun has the login image's library, and calls the function that it replaces.
func sendsAddress(srun string) bool {
	f, err := elf.Open(srun)
	if err != nil {
		return false
	}
	defer f.Close()
	libraries, _ := f.ImportedLibraries()
	symbols, _ := f.ImportedSymbols()
	return slices.Contains(libraries, "libsagent-srun.so") &&
		slices.ContainsFunc(symbols, func(s elf.ImportedSymbol) bool { return s.Name == "xshort_hostname" })
}

// searchDomains reads resolv.conf, in which the last list counts.
func searchDomains(text string) (domains []string) {
	for line := range strings.Lines(text) {
		if f := strings.Fields(line); len(f) > 0 && (f[0] == "search" || f[0] == "domain") {
			domains = f[1:]
		}
	}
	return domains
}

// findInDNS asks for full names, since /etc/hosts always has a pod's short one.
func findInDNS(ctx context.Context, name string, domains []string) string {
	for _, domain := range append(slices.Clone(domains), "") {
		full := strings.TrimRight(name+"."+domain, ".")
		if _, err := net.DefaultResolver.LookupHost(ctx, full+"."); err == nil {
			return full
		}
	}
	return ""
}

func (f podNameFacts) judge() Result {
	const fix = "use the login image, whose srun sends an address; or put the name in the controller's DNS or /etc/hosts"
	sends := "srun gives the controller the name " + f.name
	const effect = " loses its calls to srun, and Slurm 24.11 then answers nobody for 10 seconds"
	_, domain, _ := strings.Cut(f.found, ".")
	switch {
	case f.name == "":
		return ok("srun gives the controller an address, which needs no look-up")
	case f.found == "" && f.inContainer:
		return failed(sends+", which is not in DNS, so the controller"+effect, fix)
	case f.found == "":
		return warning(sends+", which is not in DNS; a controller that cannot resolve it"+effect, fix)
	case strings.Contains(domain, ".svc.") && !strings.HasSuffix(f.controller, "."+domain):
		return warning(sends+", which only pods of this namespace can resolve; a controller elsewhere"+effect, fix)
	}
	return ok(sends + ", which DNS has as " + f.found)
}
