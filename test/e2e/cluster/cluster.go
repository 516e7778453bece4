// Package cluster drives a real Kubernetes cluster as a user would, for the tests in test/e2e.
package cluster

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

const (
	// System is the namespace of the installation that tests share.
	System = "zklease-system"
	// Patience is how long a wait lasts. Pods start slowly on a busy node, and slower after a crash.
	Patience = 3 * time.Minute
)

// Cluster is the cluster that hack/e2e.sh has prepared.
type Cluster struct {
	// Client is an administrator's, and has no cache.
	Client client.Client
	// Version is the one under test, and Released the one that it must upgrade from.
	Version
	Released Version

	kubeconfig string
}

// Version is zklease's image, which the nodes already have, and the path of its chart.
type Version struct{ Image, Chart string }

// Connect reads hack/e2e.sh's variables. It never falls back to the current context.
func Connect() (*Cluster, error) {
	c := &Cluster{
		kubeconfig: os.Getenv("E2E_KUBECONFIG"),
		Version:    Version{os.Getenv("E2E_IMAGE"), os.Getenv("E2E_CHART")},
		Released:   Version{os.Getenv("E2E_RELEASED_IMAGE"), os.Getenv("E2E_RELEASED_CHART")},
	}
	if c.kubeconfig == "" || c.Image == "" || c.Chart == "" {
		return nil, errors.New("these tests install and uninstall zklease, so they must be told where: run make e2e")
	}
	log.SetLogger(logr.Discard())
	types := runtime.NewScheme()
	config, err := clientcmd.BuildConfigFromFlags("", c.kubeconfig)
	if err := errors.Join(err, scheme.AddToScheme(types), v1alpha1.AddToScheme(types)); err != nil {
		return nil, err
	}
	config.QPS = -1
	c.Client, err = client.New(config, client.Options{Scheme: types})
	return c, err
}

// Kubectl returns what kubectl prints. An error includes its stderr.
func (c *Cluster) Kubectl(args ...string) (string, error) { return c.run("kubectl", "", args) }

// Helm is like Kubectl.
func (c *Cluster) Helm(args ...string) (string, error) { return c.run("helm", "", args) }

// Install installs or upgrades the chart in namespace, with nothing but the image and flags, and waits for it.
func (c *Cluster) Install(namespace string, flags ...string) error {
	return c.InstallVersion(c.Version, namespace, flags...)
}

// InstallVersion is Install for any version.
func (c *Cluster) InstallVersion(version Version, namespace string, flags ...string) error {
	_, err := c.Helm(append([]string{
		"upgrade", "--install", "zklease", version.Chart, "--namespace", namespace, "--create-namespace",
		"--set", "image.repository=" + version.Image, "--wait", "--timeout", (2 * Patience).String(),
	}, flags...)...)
	if err != nil {
		return fmt.Errorf("%w\n%s", err, c.Describe(namespace))
	}
	return nil
}

func (c *Cluster) command(tool string, args ...string) (*exec.Cmd, error) {
	path, err := testbed.Tool("bin/" + tool)
	cmd := exec.Command(path, append([]string{"--kubeconfig", c.kubeconfig}, args...)...)
	cmd.SysProcAttr = testbed.DieWithParent()
	return cmd, err
}

func (c *Cluster) run(tool, input string, args []string) (string, error) {
	cmd, err := c.command(tool, args...)
	if err != nil {
		return "", err
	}
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	output, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", tool, strings.Join(args, " "), err, &stderr)
	}
	return strings.TrimSpace(string(output)), err
}

// Describe returns a namespace's pods, locks, events and latest logs, for a failure message.
func (c *Cluster) Describe(namespace string) string {
	var text strings.Builder
	for _, args := range [][]string{
		{"get", "pods,dlock", "--output", "wide"},
		{"events", "--types", "Warning"},
		{"logs", "--selector", "!no-such-label", "--all-containers", "--prefix", "--timestamps", "--tail", "12", "--ignore-errors"},
	} {
		output, err := c.Kubectl(append(args, "--namespace", namespace)...)
		fmt.Fprintf(&text, "-- %s in %s (error: %v)\n%s\n", args[0], namespace, err, output)
	}
	return text.String()
}
