//go:build helm && kube

package helm

import (
	"fmt"
	"strings"
	"testing"
)

// firstRelease is the chart from before the state had a volume.
const firstRelease = "testdata/released/sagent-0.1.0.tgz"

func (r release) installFirst(values ...string) {
	r.t.Helper()
	_, err := r.helm([]string{"install", "demo", firstRelease}, values...)
	check(r.t, err)
}

func (r release) create(object string) {
	r.t.Helper()
	_, err := r.api.try(r.t, "---\n"+object, "--namespace", r.namespace, "create", "-f", "-")
	check(r.t, err)
}

func (r release) createSharedClaim(name, class string) {
	r.t.Helper()
	r.create(fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: %s},
  spec: {accessModes: [ReadWriteMany], storageClassName: %s, resources: {requests: {storage: 1Gi}}}}`, name, class))
}

const claimSpecs = "{.metadata.name}:{.spec.accessModes[*]}:{.spec.storageClassName}"

func testFirstRelease(t *testing.T, r release) {
	const values = `loginsetDefaults: {users: [{name: alice, uid: 2001, groups: [sudo]}], drainSeconds: 60}
loginsets:
  login: {replicas: 2, homes: {storageClassName: nfs, accessModes: [ReadWriteMany]}, service: {spec: {clusterIP: None}}}
  jailed: {jail: {enabled: true}}
  filed: {users: [], teamFileRef: {name: team}, volumes: [{name: state, emptyDir: {}}]}`
	r.installFirst(least, values)
	r.becomeReady(2)
	const kept, identity = "statefulsets,services,configmaps,pvc", "{.kind}/{.metadata.name}:{.metadata.uid}"
	before := strings.Fields(r.get(kept, identity))

	_, err := r.helm([]string{"upgrade", "demo", chart, "--reset-then-reuse-values"})
	check(t, err)
	contains(t, r.get(kept, identity), append(before, "Service/demo-login-0:", "Service/demo-login-1:", "Service/demo-jailed-0:")...)
	contains(t, r.get("pvc", claimSpecs), "demo-login-state:ReadWriteMany:nfs")
	contains(t, r.get("statefulsets", "{.spec.template.spec.containers[0].args}"), "--users-source=first/demo", "--users-former-source=demo")

	_, err = r.helm([]string{"rollback", "demo"})
	check(t, err)
	contains(t, r.get("pvc", "{.metadata.name}:{.metadata.deletionTimestamp};"), "demo-login-state:;")
}

// A default storage class holds for the whole cluster, so this test has its own.
func TestKubeNewStateNeedsAClass(t *testing.T) {
	r := release{t, startAPIServer(t), "default"}
	const homes = "loginsetDefaults: {homes: {existingClaim: nfs}}"
	r.createSharedClaim("nfs", "files")
	r.installFirst(least, homes)
	r.becomeReady(1)
	before := r.get("statefulsets,pvc,configmaps", "{.metadata.resourceVersion}")
	_, err := r.upgrade(least, homes)
	refused(t, err, "has no default storage class", "Name a class in loginsets.login.state.storageClassName")

	r.create(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, provisioner: example.com/disks,
  metadata: {name: disks, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`)
	_, err = r.upgrade(least, homes, login("replicas: 2"))
	refused(t, err, "the default storage class, disks, may not offer ReadWriteMany")
	_, err = r.helm([]string{"upgrade", "demo", chart, "--dry-run=server"}, least, homes)
	check(t, err)
	equal(t, "after the refusals", r.get("statefulsets,pvc,configmaps", "{.metadata.resourceVersion}"), before)

	// The class of the homes has ReadWriteMany, so replicas can follow.
	r.apply(least, homes, login("state: {storageClassName: files}"))
	contains(t, r.get("pvc", claimSpecs), "demo-login-state:ReadWriteMany:files")
	r.apply(least, homes, login("replicas: 2"))
}

func testScaling(t *testing.T, r release) {
	const homes = "loginsetDefaults: {homes: {existingClaim: nfs}}"
	r.createSharedClaim("nfs", "files")
	r.apply(least, homes, login("replicas: 2"))
	r.becomeReady(2)
	r.apply(least, homes)
	contains(t, r.get("pvc", claimSpecs), "demo-login-state:ReadWriteMany:")
	equal(t, "Services while a pod drains", r.get("services", "{.metadata.name}"), "demo-login demo-login-0 demo-login-1")
	r.becomeReady(1)
	r.apply(least, homes, "loginsets: {small: {}}")
	equal(t, "and after it", r.get("services", "{.metadata.name}"), "demo-login demo-login-0 demo-small demo-small-0")

	_, err := r.upgrade(least, homes, "loginsets: {small: {replicas: 2}}")
	refused(t, err, "cannot change the access modes (ReadWriteOnce)", "loginsets.small.state.existingClaim")
}
