//go:build e2e && vm

package e2e

func (k kubernetes) nfsOutage() {}

func (k kubernetes) squashedHomes() {
	k.export("squashed-login-homes", "root_squash")
	k.export("squashed-login-state", "no_root_squash")
	k.install("squashed", "")
}

func (k kubernetes) jailOnNFS() {
	k.onNode("mv /srv/jail /srv/jailed-jail; /lab/kube-node.sh import jail " + registry + "/jail:" + chartVersion(k.t))
	k.export("jailed-jail", "no_root_squash")
	k.install("jailed", "--set jail.populate.enabled=true,loginsets.login.jail.enabled=true")
	k.desk.awaitLong("kubectl logs -l app.kubernetes.io/name=populate | grep 'is already filled'")
	k.createUser("jailed", "dora --with-sudo")
	k.laptop.prints(sshAs("dora@jailed", "stat -f -c %T /; sudo -n id -u; srun -Q -p outside --chdir /tmp hostname"), "nfs\n0\nworker-0")
	k.t.Log(k.desk.sh(kubectlExec("jailed", "sagent doctor")))
	k.uninstall("jailed")
}
