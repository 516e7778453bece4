//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

// TestUninstallAndReinstall uses the gap to try the other ways of installing, since a cluster has room for one.
func TestUninstallAndReinstall(t *testing.T) {
	kept, doomed := withLock(t), withLock(t)
	first := kept.Start(cluster.Labelled("first")).API()
	before := first.MustAcquire(t, "db")
	first.MustRelease(t, before.ID)
	kept.Kubectl("delete", "pod", "first", "--wait=false")

	_, err := kube.Helm("uninstall", "zklease", "--namespace", cluster.System)
	testbed.Must(t, err)
	doomed.Kubectl("delete", "namespace", doomed.Name, "--timeout", cluster.Patience.String())

	t.Run("an upgrade from the release", testUpgradeFromTheRelease)
	t.Run("one ZooKeeper and no webhook", testSidecarByHand)
	t.Run("an existing ensemble", testExistingEnsemble)
	t.Run("kustomize", testKustomize)

	kept.Start(cluster.Labelled("early"))
	// The others took the CRD over.
	testbed.Must(t, kube.Install(cluster.System, "--take-ownership"))
	kept.Eventually(func() error { return injects(kept) })
	if after := kept.Start(cluster.Labelled("second")).API().MustAcquire(t, "db"); after.Token <= before.Token {
		t.Errorf("the token went from %d to %d", before.Token, after.Token)
	}
	kept.Eventually(func() error {
		if events := kept.Kubectl("events", "--for", "pod/early", "--types", "Warning"); !strings.Contains(events, "SidecarMissing") {
			return fmt.Errorf("the pod that came before the webhook has the warnings %q", events)
		}
		return nil
	})
}

// installElsewhere installs the chart in system until the test ends.
func installElsewhere(t *testing.T, version cluster.Version, system *cluster.Namespace, flags ...string) {
	t.Helper()
	t.Cleanup(func() {
		_, err := kube.Helm("uninstall", "zklease", "--namespace", system.Name, "--no-hooks")
		testbed.Must(t, err)
	})
	testbed.Must(t, kube.InstallVersion(version, system.Name, append(flags, "--take-ownership", "--set", "operator.replicas=1")...))
}

// declareBriefly declares "db", and has its operator remove it before that is uninstalled.
func declareBriefly(t *testing.T, namespace *cluster.Namespace, spec v1alpha1.DistributedLockSpec) {
	t.Helper()
	namespace.Declare("db", spec)
	t.Cleanup(func() { namespace.Kubectl("delete", "dlock", "db", "--timeout", cluster.Patience.String()) })
}

// mustWork takes a new lock from a new pod, and returns the pod's API.
func mustWork(t *testing.T, spec v1alpha1.DistributedLockSpec) testbed.API {
	t.Helper()
	namespace := kube.NewNamespace(t)
	namespace.Eventually(func() error { return injects(namespace) })
	pod := namespace.Start(cluster.Labelled("app"))
	declareBriefly(t, namespace, spec)
	api := pod.API()
	api.MustRelease(t, api.MustAcquire(t, "db").ID)
	return api
}

// testSidecarByHand runs the pod that the docs give. Two of the three servers that it names do not exist.
func testSidecarByHand(t *testing.T) {
	system, namespace := kube.NewNamespace(t), kube.NewNamespace(t)
	installElsewhere(t, kube.Version, system, "--set", "zookeeper.replicas=1,sidecar.inject=false")

	page, err := os.ReadFile(filepath.Join("..", "..", "docs", "sidecar.md"))
	testbed.Must(t, err)
	_, section, _ := strings.Cut(string(page), "## By hand")
	manifest := strings.TrimPrefix(strings.Split(section, "```")[1], "yaml")

	declareBriefly(t, namespace, v1alpha1.DistributedLockSpec{})
	namespace.Apply(strings.NewReplacer("registry.example.com/zklease:0.1.0", kube.Image, cluster.System, system.Name).Replace(manifest))
	namespace.Pod("by-hand").AwaitSuccess()
}

func testKustomize(t *testing.T) {
	root, err := testbed.Root()
	testbed.Must(t, err)
	system, overlay := kube.NewNamespace(t), t.TempDir()
	base, err := filepath.Rel(overlay, filepath.Join(root, "config"))
	testbed.Must(t, err)
	repository, tag, _ := strings.Cut(kube.Image, ":")
	testbed.Must(t, os.WriteFile(filepath.Join(overlay, "kustomization.yaml"), fmt.Appendf(nil,
		"{resources: [%q], namespace: %s, images: [{name: zklease, newName: %s, newTag: %s}]}", base, system.Name, repository, tag), 0o600))

	// All but the CRD, which still has a lock.
	t.Cleanup(func() {
		system.Kubectl("delete", "--wait=false", "--kustomize", overlay, "--selector", "app.kubernetes.io/name=zklease")
		system.Kubectl("delete", "clusterrole", "zklease-operator")
	})
	system.Kubectl("apply", "--kustomize", overlay)
	mustWork(t, v1alpha1.DistributedLockSpec{})
}
