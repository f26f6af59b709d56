//go:build helm

package helm

import (
	"encoding/json"
	"testing"
)

// sharing gives the set second the homes and the accounts of the set login.
const sharing = `loginsets:
  login: {homes: {accessModes: [ReadWriteMany]}}
  second: {homes: {existingClaim: demo-login-homes}, state: {existingClaim: demo-login-state}}`

func TestStateHasAClaimOfItsOwn(t *testing.T) {
	t.Parallel()
	m := render(t, "loginsets: {theirs: {state: {existingClaim: kept}}, jailed: {jail: {enabled: true, existingClaim: root}}}")
	equal(t, "claims", m.names("PersistentVolumeClaim"), []string{"demo-login-homes", "demo-login-state", "demo-theirs-homes"})
	equal(t, "what uninstall does to it", m.get("PersistentVolumeClaim", "demo-login-state").Metadata.Annotations["helm.sh/resource-policy"], "keep")
	for key, want := range map[string]string{"login": "claim demo-login-state", "theirs": "claim kept", "jailed": ""} {
		equal(t, key, mounted(t, m.set(key), "/var/lib/sagent/state"), want)
	}
	hasArgs(t, m.set("login"), "--state-dir=/var/lib/sagent/state")
	lacksFlags(t, m.set("jailed"), "--state-dir")
}

func TestStateFitsItsPods(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"{}": "[ReadWriteOnce] ",
		login("replicas: 2, homes: {existingClaim: nfs}"):                                                                    "[ReadWriteMany] ",
		login("homes: {accessModes: [ReadWriteMany], storageClassName: nfs}"):                                                "[ReadWriteMany] nfs",
		login("homes: {accessModes: [ReadWriteMany]}, state: {storageClassName: disk}"):                                      "[ReadWriteOnce] disk",
		login("state: {accessModes: [ReadWriteOncePod]}"):                                                                    "[ReadWriteOncePod] ",
		"{loginsetDefaults: {homes: {existingClaim: nfs}}, loginsets: {second: {state: {existingClaim: demo-login-state}}}}": "[ReadWriteMany] ",
	} {
		claim := render(t, values).get("PersistentVolumeClaim", "demo-login-state")
		equal(t, values, claim.field(t, "spec", "accessModes")+" "+claim.field(t, "spec", "storageClassName"), want)
	}
}

func TestIDRange(t *testing.T) {
	t.Parallel()
	m := render(t, sharing, "{loginsetDefaults: {idRange: 20000-29999, users: [{name: new, groups: [new-too]}]}, loginsets: {apart: {idRange: 30000-39999}}}")
	hasArgs(t, m.set("login"), "--id-range=20000-29999")
	hasArgs(t, m.set("second"), "--id-range=20000-29999")
	hasArgs(t, m.set("apart"), "--id-range=30000-39999")
}

// An empty list locks everybody, and null nobody.
func TestWhichListLocksTheDropped(t *testing.T) {
	t.Parallel()
	const one, jails = "users: [{name: a, uid: 2001}]", "{loginsetDefaults: {jail: {enabled: true}}, loginsets: {second: {}}}"
	for name, c := range map[string]struct{ sets, values, want string }{
		"alone":                         {"loginsets: {second: {}}", login(one), "[]"},
		"beside a set with users":       {sharing, login(one), "null"},
		"beside a set with a file":      {sharing, login("teamFileRef: {name: team}"), "null"},
		"beside a set that dropped all": {sharing, "{}", "[]"},
		"in a jail with users":          {jails, login(one), "null"},
		"in a jail without":             {jails, "{}", "[]"},
		"for pods from before its file": {"loginsets: {second: {teamFileRef: {name: team}}}", "{}", "null"},
	} {
		var team struct{ Users json.RawMessage }
		check(t, json.Unmarshal([]byte(render(t, c.sets, c.values).get("ConfigMap", "demo-second").Data["users.json"]), &team))
		equal(t, name, string(team.Users), c.want)
	}
}

func TestEachNamespaceIsItsOwnSource(t *testing.T) {
	t.Parallel()
	m := render(t, "loginsets: {own: {extraArgs: [--users-source, other]}, command: {extraArgs: [--, echo, --users-source]}}")
	for _, key := range []string{"login", "command"} {
		hasArgs(t, m.set(key), "--users-source=hpc/demo", "--users-former-source=demo")
	}
	lacksFlags(t, m.set("own"), "--users-former-source")
}
