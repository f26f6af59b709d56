package doctor

import (
	"errors"
	"net"
	"net/netip"
	"testing"

	"sagent/agent/internal/slurmrpc"
	"sagent/internal/slurm"
)

func TestSrun(t *testing.T) {
	pod, gateway := netip.MustParseAddr("10.1.0.5"), netip.MustParseAddr("192.0.2.1")
	plain, nat := slurmrpc.Origin{Own: pod, Seen: pod}, slurmrpc.Origin{Own: pod, Seen: gateway}
	after := func(c callback) Result {
		good := callback{worker: slurm.Slurmd{Node: "w0"}, origin: plain, port: 60001, arrived: true}
		c.worker.Node = "w1"
		return srunFacts{[]callback{good, c, good}, portRange{60001, 60100}}.judge()
	}
	expect(t, []expectation{
		{after(callback{origin: nat, port: 60002, arrived: true}), OK, "w0, w1, w0 can"},
		{after(callback{origin: plain, port: 60002}), Failed, "w1 cannot connect back to 10.1.0.5:60002"},
		{after(callback{origin: nat, port: 60002}), Failed, "forward TCP ports 60001-60100"},
		{after(callback{origin: nat}), Warning, "it is 10.1.0.5, but w1 sees it as 192.0.2.1"},
		{after(callback{origin: plain}), Skipped, "--run-job"},
		{after(callback{askErr: errors.New("refused")}), Failed, "cannot reach w1"},
		{after(callback{askErr: slurmrpc.ErrAuthentication}), Warning, "same key"},
		{after(callback{askErr: &net.DNSError{}}), Skipped, "does not resolve"},
		{after(callback{listenErr: errors.New("all in use")}), Failed, "widen SrunPortRange"},
		{testJob{}.judge(false), OK, "a job ran"},
		{testJob{err: slurm.ErrNoRoom}.judge(false), Skipped, "try again"},
		{testJob{err: slurm.ErrRefused}.judge(false), Skipped, "as a user who"},
		{testJob{err: slurm.ErrUnknownUser}.judge(false), Failed, "use_client_ids"},
		{testJob{err: errors.New("hung")}.judge(false), Failed, "no NAT"},
	})
}

func TestNoRelayWhereItCouldHarmAWorker(t *testing.T) {
	for settings, want := range map[slurm.Settings]bool{
		{Version: "24.11.5", CredType: "cred/slurm", TopologyParam: "RoutePart"}:           true,
		{Version: "24.11.5", CredType: "cred/slurm", TopologyParam: "Dragonfly,routetree"}: false,
		{Version: "24.11.5", CredType: "cred/munge"}:                                       false,
		{Version: "23.11.9", CredType: "auth/slurm"}:                                       true,
		{Version: "24.11.5", CredType: "cred/slurm", TopologyParam: "Dragonfly RouteTree"}: false,
		{Version: "39.05.0", CredType: "cred/slurm"}:                                       false,
	} {
		if mayRelay(settings) != want {
			t.Errorf("%+v: want %t", settings, want)
		}
	}
}

func TestNoRelayToASlurmdThatCannotReadTheAddress(t *testing.T) {
	for version, want := range map[string]bool{
		"23.02.9": false, "23.11.0": false, "23.11.7": false, "24.05.0": false, "24.05.0-0rc1": false, "N/A": false, "": false,
		"23.11.8": true, "23.11.10": true, "24.05.1": true, "24.11.0": true, "26.05.3": true,
	} {
		if readsAddressToken(version) != want {
			t.Errorf("%q: want %t", version, want)
		}
	}
}
