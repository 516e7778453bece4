package cluster

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/test/testbed"
)

// Idle is a script that waits for SIGTERM, or for Pod.Crash.
const Idle = `trap exit TERM; sleep 1d & echo $! >/tmp/pid; wait $!`

// Shell is a BusyBox container that runs script, and stops at the first command that fails.
func Shell(name, script string) corev1.Container {
	// The kubelet turns $$ into $, and would try to expand $(...).
	return corev1.Container{Name: name, Image: "busybox:1.37", Command: []string{"sh", "-ec", strings.ReplaceAll(script, "$", "$$")}}
}

// Labelled is a pod that asks for the sidecar. By default it has one idle container, "app".
func Labelled(name string, containers ...corev1.Container) *corev1.Pod {
	if len(containers) == 0 {
		containers = append(containers, Shell("app", Idle))
	}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"zklease.dev/inject": "true"}, Annotations: map[string]string{}},
		Spec:       corev1.PodSpec{Containers: containers},
	}
}

// Pod is a pod in a test's namespace.
type Pod struct {
	Name string

	namespace *Namespace
}

// Pod returns a pod that exists already, or soon will.
func (n *Namespace) Pod(name string) *Pod { return &Pod{Name: name, namespace: n} }

// Start creates a pod, and does not wait for it.
func (n *Namespace) Start(pod *corev1.Pod) *Pod {
	n.t.Helper()
	testbed.Must(n.t, n.Create(pod))
	return n.Pod(pod.Name)
}

// Object reads the pod.
func (p *Pod) Object() *corev1.Pod {
	p.namespace.t.Helper()
	var pod corev1.Pod
	testbed.Must(p.namespace.t, p.namespace.Get(p.Name, &pod))
	return &pod
}

// Await waits until the pod passes check, which what describes.
func (p *Pod) Await(what string, check func(*corev1.Pod) bool) *Pod {
	p.namespace.t.Helper()
	p.namespace.Eventually(func() error {
		var pod corev1.Pod
		if err := p.namespace.Get(p.Name, &pod); err != nil || check(&pod) {
			return err
		}
		return fmt.Errorf("the pod %s is not %s", p.Name, what)
	})
	return p
}

// AwaitReady waits until every container runs and is ready.
func (p *Pod) AwaitReady() *Pod {
	p.namespace.t.Helper()
	return p.Await("ready", IsReady)
}

// AwaitSuccess waits until the pod has ended, and fails the test unless it has succeeded.
func (p *Pod) AwaitSuccess() *Pod {
	p.namespace.t.Helper()
	p.Await("finished", func(pod *corev1.Pod) bool {
		return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	})
	if p.Object().Status.Phase == corev1.PodFailed {
		p.namespace.t.Fatalf("the pod %s has failed", p.Name)
	}
	return p
}

// IsReady reports the pod's Ready condition.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Status finds a container's status, which is zero until the kubelet reports one.
func Status(pod *corev1.Pod, container string) corev1.ContainerStatus {
	for _, status := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if status.Name == container {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// Try runs a script in a container, and returns what it prints.
func (p *Pod) Try(container, script string) (string, error) {
	return p.namespace.cluster.Kubectl("exec", "--namespace", p.namespace.Name, p.Name, "--container", container, "--", "sh", "-ec", script)
}

// Exec is Try for a script that must succeed.
func (p *Pod) Exec(container, script string) string {
	p.namespace.t.Helper()
	output, err := p.Try(container, script)
	testbed.Must(p.namespace.t, err)
	return output
}

// Feed is Exec for a script that reads the given input.
func (p *Pod) Feed(container, input, script string) {
	p.namespace.t.Helper()
	_, err := p.namespace.cluster.run("kubectl", input, []string{"exec", "--stdin", "--namespace", p.namespace.Name, p.Name, "--container", container, "--", "sh", "-ec", script})
	testbed.Must(p.namespace.t, err)
}

// Crash ends an Idle container as kill -9 would.
func (p *Pod) Crash(container string) {
	// The command dies with the container, so its status says nothing.
	_, _ = p.Try(container, `until [ -s /tmp/pid ]; do sleep 0.1; done; kill -9 $(cat /tmp/pid)`)
}

// Log returns all that a container has printed.
func (p *Pod) Log(container string) string {
	p.namespace.t.Helper()
	return p.namespace.Kubectl("logs", p.Name, "--container", container)
}

// AwaitLog waits until a container has printed text, and returns its log.
func (p *Pod) AwaitLog(container, text string) (log string) {
	p.namespace.t.Helper()
	p.Await("running "+container, func(pod *corev1.Pod) bool { return Status(pod, container).ContainerID != "" })
	p.namespace.Eventually(func() (err error) {
		log, err = p.namespace.cluster.Kubectl("logs", "--namespace", p.namespace.Name, p.Name, "--container", container)
		if err == nil && !strings.Contains(log, text) {
			err = fmt.Errorf("%s/%s has printed %q, and not %q", p.Name, container, log, text)
		}
		return err
	})
	return log
}

// Forward returns a local address that leads to a port on the pod's loopback, until the test
// ends or the port stops answering.
func (p *Pod) Forward(port int) string {
	t := p.namespace.t
	t.Helper()
	cmd, err := p.namespace.cluster.command("kubectl", "port-forward", "--namespace", p.namespace.Name,
		"--address", "127.0.0.1", p.Name, ":"+strconv.Itoa(port))
	testbed.Must(t, err)
	output, err := cmd.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})

	var address string
	lines := bufio.NewReader(output)
	if _, err := fmt.Fscanf(lines, "Forwarding from %s", &address); err != nil {
		t.Fatalf("no way to port %d of %s: %v", port, p.Name, err)
	}
	go func() { _, _ = io.Copy(io.Discard, lines) }()
	return address
}

// API waits until the pod is ready, and returns its sidecar's API.
func (p *Pod) API() testbed.API {
	p.namespace.t.Helper()
	return testbed.API{URL: "http://" + p.AwaitReady().Forward(7070)}
}
