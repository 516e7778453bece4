//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

func TestHelmTestTakesALock(t *testing.T) {
	t.Parallel()
	output, err := kube.Helm("test", "zklease", "--namespace", cluster.System)
	if err != nil || !strings.Contains(output, "Succeeded") {
		t.Fatalf("%v\n%s", err, output)
	}
}

func TestFirstInitContainerCallsAtOnceAndTheJobCompletes(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	pod := cluster.Labelled("once", cluster.Shell("app", `/zklease/zklease run db -- sh -c 'test $ZKLEASE_TOKEN -gt 0'`))
	pod.Spec.InitContainers = []corev1.Container{
		cluster.Shell("first", takeDB+`wget -qO- --post-data '' $ZKLEASE_URL/v1/leases/$lease/release`),
	}
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	job := &batchv1.Job{Spec: batchv1.JobSpec{
		BackoffLimit: new(int32(0)),
		Template:     corev1.PodTemplateSpec{ObjectMeta: pod.ObjectMeta, Spec: pod.Spec},
	}}
	job.Name = "once"
	testbed.Must(t, namespace.Create(job))
	namespace.Kubectl("wait", "job/once", "--for", "condition=Complete", "--timeout", cluster.Patience.String())
}

func TestRestrictedNamespaceWithAQuotaAdmitsThePod(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	namespace.Kubectl("label", "namespace", namespace.Name, "pod-security.kubernetes.io/enforce=restricted")
	namespace.Kubectl("create", "quota", "all", "--hard", "requests.cpu=1,requests.memory=1Gi,limits.cpu=1,limits.memory=1Gi")
	namespace.Kubectl("wait", "quota/all", "--for", "jsonpath={.status.used}", "--timeout", cluster.Patience.String())
	if err := namespace.Create(cluster.Labelled("lax"), client.DryRunAll); !apierrors.IsForbidden(err) {
		t.Fatalf("the namespace does not refuse a lax pod: %v", err)
	}

	namespace.Apply(`
apiVersion: v1
kind: Pod
metadata:
  name: strict
  labels: {zklease.dev/inject: "true"}
spec:
  restartPolicy: Never
  containers:
    - name: app
      image: busybox:1.37
      command: [/zklease/zklease, run, db, --, "true"]
      resources: {requests: {cpu: 10m}, limits: {cpu: 500m, memory: 64Mi}}
      securityContext:
        runAsUser: 4321
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
`)
	namespace.Pod("strict").AwaitSuccess()
}

func TestAnnotationsReachTheSidecar(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	pod := cluster.Labelled("tuned")
	pod.Annotations = map[string]string{
		"zklease.dev/port": "7171", "zklease.dev/metrics-port": "9171", "zklease.dev/session-timeout": "60s",
	}
	pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsUser: new(int64(0))}
	tuned := namespace.Start(pod).AwaitReady()

	// 40 s is the longest session that ZooKeeper grants by default.
	api := testbed.API{URL: "http://" + tuned.Forward(7171)}
	if lease := api.MustAcquire(t, "db"); lease.ValidForMs <= 40_000 {
		t.Errorf("the session is short: %v", lease)
	}
	tuned.Exec("app", `wget -qO- $ZKLEASE_URL/v1/leases | grep -q db; wget -qO- `+tuned.Object().Status.PodIP+`:9171/healthz`)
}

func TestRefusalsReachTheUser(t *testing.T) {
	t.Parallel()
	namespace := kube.NewNamespace(t)
	for want, change := range map[string]func(*corev1.Pod){
		"shares the node's loopback": func(pod *corev1.Pod) { pod.Spec.HostNetwork = true },
		`make it "true" or "false"`:  func(pod *corev1.Pod) { pod.Labels["zklease.dev/inject"] = "enabled" },
	} {
		pod := cluster.Labelled("refused")
		change(pod)
		if err := namespace.Create(pod); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestDryRunMakesNoSecret(t *testing.T) {
	t.Parallel()
	namespace := kube.NewNamespace(t)
	testbed.Must(t, injects(namespace))
	if err := namespace.Get("zklease-credentials", &corev1.Secret{}); !apierrors.IsNotFound(err) {
		t.Errorf("after a dry run, the Secret: %v", err)
	}
}

func TestViewAndEditRolesCoverLocks(t *testing.T) {
	t.Parallel()
	namespace := kube.NewNamespace(t)
	for _, role := range []string{"view", "edit"} {
		namespace.Kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
	}
	can := func(user, verb, resource string) error {
		_, err := kube.Kubectl("auth", "can-i", verb, resource, "--as", user, "--namespace", namespace.Name)
		return err
	}
	namespace.Eventually(func() error { return can("edit", "create", "dlock") })
	testbed.Must(t, can("view", "list", "dlock"))
	if can("view", "delete", "dlock") == nil {
		t.Error("a viewer may delete locks")
	}

	for user, want := range map[string]bool{"view": false, "auditor": true} {
		if want {
			namespace.Kubectl("create", "clusterrolebinding", namespace.Name, "--clusterrole", "view", "--user", user)
			defer namespace.Kubectl("delete", "clusterrolebinding", namespace.Name)
		}
		namespace.Eventually(func() error {
			if _, err := kube.Kubectl("auth", "can-i", "get", "lease/zklease-operator", "--as", user, "--namespace", cluster.System); (err == nil) != want {
				return fmt.Errorf("whether %s may read the operator's Lease is not %v", user, want)
			}
			return nil
		})
	}

	const operator = "system:serviceaccount:" + cluster.System + ":zklease-operator"
	testbed.Must(t, can(operator, "get", "secret/zklease-credentials"))
	if can(operator, "list", "secrets") == nil || can(operator, "get", "secret/other") == nil {
		t.Error("the operator may read others' Secrets")
	}
}
