//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

// injects reports whether a labelled pod would get its sidecar now.
func injects(namespace *cluster.Namespace) error {
	pod := cluster.Labelled("probe")
	if err := namespace.Create(pod, client.DryRunAll); err != nil {
		return err
	}
	if len(pod.Spec.InitContainers) == 0 {
		return errors.New("the pod was admitted without a sidecar")
	}
	return nil
}

// keepInjecting asks the webhook ten times a second. The function that it returns stops that, and returns the misses.
func keepInjecting(t *testing.T, namespace *cluster.Namespace) func() error {
	ctx, stop := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		var misses error
		wait.UntilWithContext(ctx, func(context.Context) { misses = errors.Join(misses, injects(namespace)) }, 100*time.Millisecond)
		result <- misses
	}()
	return func() error {
		stop()
		return <-result
	}
}

// scale sets the replicas of a component's workload, and waits until it has those and no other pods.
func scale(system *cluster.Namespace, kind, component string, replicas int) {
	workload, timeout := kind+"/zklease-"+component, "--timeout="+cluster.Patience.String()
	system.Kubectl("scale", workload, "--replicas", strconv.Itoa(replicas))
	if replicas == 0 {
		system.Kubectl("wait", "pods", "--for=delete", "--selector", "app.kubernetes.io/component="+component, timeout)
	} else {
		system.Kubectl("wait", workload, "--for", fmt.Sprintf("jsonpath={.status.readyReplicas}=%d", replicas), timeout)
	}
}

func TestUpgradeAndNewCertificateDropNoLeaseAndMissNoPod(t *testing.T) {
	namespace, system := withLock(t), kube.In(t, cluster.System)
	namespace.Eventually(func() error { return injects(namespace) })
	holder := startHolder(t, namespace, "holder")
	certificate := func() []byte {
		var secret corev1.Secret
		system.Eventually(func() error { return system.Get("zklease-webhook", &secret) })
		return secret.Data[corev1.TLSCertKey]
	}
	old := certificate()

	misses := keepInjecting(t, namespace)
	system.Kubectl("delete", "secret", "zklease-webhook")
	if bytes.Equal(certificate(), old) {
		t.Error("the certificate is the old one")
	}
	stamp := strconv.FormatInt(time.Now().Unix(), 10)
	testbed.Must(t, kube.Install(cluster.System, "--set-string", "operator.podAnnotations.stamp="+stamp+",zookeeper.podAnnotations.stamp="+stamp))
	stamps := func(component string) string {
		return system.Kubectl("get", "pods", "--selector", "app.kubernetes.io/component="+component, "--output", "jsonpath={.items[*].metadata.annotations.stamp}")
	}
	if got := stamps("zookeeper"); got != stamp+" "+stamp+" "+stamp {
		t.Errorf("helm returned before every member was replaced: %s", got)
	}
	system.Eventually(func() error {
		if got := stamps("operator"); got != stamp+" "+stamp {
			return fmt.Errorf("not every operator was replaced: %s", got)
		}
		return nil
	})
	testbed.Must(t, misses())

	mustBeWhole(t, system)
	holder.mustHaveLostNothing(t)
}

func TestWithoutTheOperatorOnlyNewLabelledPodsSuffer(t *testing.T) {
	namespace, system := withLock(t), kube.In(t, cluster.System)
	running := namespace.Start(cluster.Labelled("running"))
	scale(system, "deployment", "operator", 0)
	defer func() {
		scale(system, "deployment", "operator", 2)
		namespace.Eventually(func() error { return injects(namespace) })
	}()

	if err := injects(namespace); err == nil || !strings.Contains(err.Error(), "inject.zklease.dev") {
		t.Errorf("a labelled pod: %v", err)
	}
	for _, labels := range []map[string]string{nil, {"zklease.dev/inject": "false"}} {
		pod := cluster.Labelled("bystander")
		pod.Labels = labels
		if err := namespace.Create(pod, client.DryRunAll); err != nil {
			t.Errorf("a pod with the labels %v: %v", labels, err)
		}
	}
	api := running.API()
	api.MustRelease(t, api.MustAcquire(t, "db").ID)
}

func TestZooKeeperOutageLeavesPodsReady(t *testing.T) {
	namespace, system := withLock(t), kube.In(t, cluster.System)
	before := namespace.Start(cluster.Labelled("before"))
	api := before.API()
	lease := api.MustAcquire(t, "db")

	var during *cluster.Pod
	func() {
		scale(system, "statefulset", "zookeeper", 0)
		defer scale(system, "statefulset", "zookeeper", 3)
		during = namespace.Start(cluster.Labelled("during"))
		testbed.Must(t, during.API().Acquire(t.Context(), "db", "wait=0").Want(http.StatusServiceUnavailable))
		namespace.Eventually(func() error { return api.Look(t.Context(), lease.ID).Want(http.StatusGone) })
	}()

	testbed.Must(t, api.Release(t.Context(), lease.ID).Want(http.StatusGone))
	during.API().MustAcquire(t, "db")
	for _, pod := range []*corev1.Pod{before.Object(), during.Object()} {
		if restarts := cluster.Status(pod, sidecar).RestartCount; restarts > 0 || !cluster.IsReady(pod) {
			t.Errorf("the pod %s: %d restarts, %+v", pod.Name, restarts, pod.Status.Conditions)
		}
	}
}
