// Package chart tests what the chart and the kustomization render. test/e2e installs them.
package chart

import (
	"io/fs"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

const config = "../../config"

func run(t *testing.T, tool string, args ...string) (string, error) {
	t.Helper()
	path, err := testbed.Tool("bin/" + tool)
	testbed.Must(t, err)
	// go test caches a pass until a file that this process has looked at changes.
	for _, dir := range []string{".", config} {
		testbed.Must(t, filepath.WalkDir(dir, func(_ string, _ fs.DirEntry, err error) error { return err }))
	}
	output, err := exec.Command(path, args...).CombinedOutput()
	return string(output), err
}

func template(t *testing.T, values string, flags ...string) (string, error) {
	t.Helper()
	return run(t, "helm", append([]string{
		"template", "zklease", ".", "--namespace", "zklease-system", "--set", "image.repository=zklease", "--set", values,
	}, flags...)...)
}

// objects are manifests by kind and name, such as "Service/zklease-webhook".
type objects map[string]map[string]any

// parse fails the test on a field that a built-in kind does not have.
func parse(t *testing.T, stream string, err error) objects {
	t.Helper()
	if err != nil {
		t.Fatalf("%v: %s", err, stream)
	}
	all := objects{}
	for document := range strings.SplitSeq(stream, "\n---\n") {
		var object unstructured.Unstructured
		testbed.Must(t, yaml.UnmarshalStrict([]byte(document), &object.Object))
		if typed, err := scheme.Scheme.New(object.GroupVersionKind()); err == nil {
			testbed.Must(t, yaml.UnmarshalStrict([]byte(document), typed))
		}
		if object.Object != nil {
			all[object.GetKind()+"/"+object.GetName()] = object.Object
		}
	}
	return all
}

func render(t *testing.T, values string, flags ...string) objects {
	t.Helper()
	stream, err := template(t, values, flags...)
	return parse(t, stream, err)
}

func (o objects) text(t *testing.T, name string) string {
	t.Helper()
	text, err := yaml.Marshal(o[name])
	testbed.Must(t, err)
	return string(text)
}

func (o objects) operator(t *testing.T) (deployment appsv1.Deployment) {
	t.Helper()
	testbed.Must(t, yaml.Unmarshal([]byte(o.text(t, "Deployment/zklease-operator")), &deployment))
	return deployment
}

func TestLintPassesAndRendersAreAlike(t *testing.T) {
	if output, err := run(t, "helm", "lint", ".", "--strict", "--set", "image.repository=zklease"); err != nil {
		t.Errorf("%v: %s", err, output)
	}
	if diff := cmp.Diff(render(t, ""), render(t, "")); diff != "" {
		t.Error(diff)
	}
}

// The kustomization has controller-gen's own CRD and roles, so this also holds the chart's against those.
func TestChartAndKustomizationAgree(t *testing.T) {
	stream, err := run(t, "kubectl", "kustomize", config)
	kustomized, chart := parse(t, stream, err), render(t, "", "--no-hooks")

	crd := chart["CustomResourceDefinition/distributedlocks.zklease.dev"]
	keep := []string{"metadata", "annotations", "helm.sh/resource-policy"}
	if policy, _, _ := unstructured.NestedString(crd, keep...); policy != "keep" {
		t.Error("an uninstall would delete the CRD")
	}
	unstructured.RemoveNestedField(crd, keep...)
	delete(kustomized, "Namespace/zklease-system")
	if diff := cmp.Diff(kustomized, chart); diff != "" {
		t.Errorf("run make generate (-config +chart):\n%s", diff)
	}
}

func TestNothingStaysInTheDefaultNamespace(t *testing.T) {
	stream, err := template(t, "serviceMonitor.enabled=true,sidecar.metricsPort=9070", "--namespace", "123")
	parse(t, stream, err)
	if strings.Contains(stream, "zklease-system") {
		t.Error("zklease-system is written into a template")
	}
}

// GKE refuses such a binding, since there the group is every Google account.
func TestNothingIsBoundToEveryone(t *testing.T) {
	stream, err := template(t, "")
	parse(t, stream, err)
	if strings.Contains(stream, "kind: Group") {
		t.Error("the defaults give rights to a group")
	}
}

func TestValuesChooseTheObjects(t *testing.T) {
	for values, test := range map[string]struct{ present, absent []string }{
		"": {
			[]string{"NetworkPolicy/zklease-zookeeper", "PodDisruptionBudget/zklease-zookeeper", "Pod/zklease-test", "Job/zklease-await-roll"},
			[]string{"ServiceMonitor/zklease-operator", "RoleBinding/zklease-see-leader"},
		},
		"externalZooKeeper.connect=zk:2181": {
			nil, []string{"StatefulSet/zklease-zookeeper", "ConfigMap/zklease-zookeeper-size-3", "NetworkPolicy/zklease-zookeeper", "Job/zklease-await-roll"},
		},
		"sidecar.inject=false":                  {nil, []string{"MutatingWebhookConfiguration/zklease-webhook", "Pod/zklease-test"}},
		"zookeeper.networkPolicy.enabled=false": {nil, []string{"NetworkPolicy/zklease-zookeeper"}},
		"operator.leaseReaders={developers}":    {[]string{"RoleBinding/zklease-see-leader"}, nil},
		"serviceMonitor.enabled=true":           {[]string{"ServiceMonitor/zklease-operator"}, []string{"PodMonitor/zklease-sidecars"}},

		"serviceMonitor.enabled=true,sidecar.metricsPort=9070": {[]string{"PodMonitor/zklease-sidecars"}, nil},
	} {
		all := render(t, values)
		for _, name := range slices.Concat(test.present, test.absent) {
			if _, found := all[name]; found != slices.Contains(test.present, name) {
				t.Errorf("with %q, %s is there: %v", values, name, found)
			}
		}
	}
}

func TestValuesReachTheirObjects(t *testing.T) {
	all := render(t, "", "--values", filepath.Join("testdata", "everything.yaml"))
	for name, wants := range map[string][]string{
		"Deployment/zklease-operator": {
			"--session-timeout=30s", "--sidecar-pull-secrets=registry", "name: registry", "pool: system", "key: operators",
			"priorityClassName: urgent", "team: locks", `"memory":"1Gi"`,
			"--redis=a:26379,b:26379", "--redis-primary=main", "--redis-database=3", "--redis-username=zklease", "--redis-tls=true",
			"--redis-password-file=/etc/zklease/redis/", "secretName: redis-login", "secretName: sentinel-login", "secretName: redis-authority",
		},
		"StatefulSet/zklease-zookeeper":      {"replicas: 5", "storageClassName: fast", "-Xmx2g", "key: stores", "backup: never"},
		"ConfigMap/zklease-zookeeper-size-5": {"server.5=zklease-zookeeper-4-server:"},
		"Service/zklease-zookeeper-4-server": {"pod-name: zklease-zookeeper-4"},
		"NetworkPolicy/zklease-zookeeper":    {"app: curator"},
	} {
		for _, want := range wants {
			if text := all.text(t, name); !strings.Contains(text, want) {
				t.Errorf("%s lacks %q:\n%s", name, want, text)
			}
		}
	}
	if strings.Contains(all.text(t, "StatefulSet/zklease-zookeeper"), "runAsUser") {
		t.Error("null did not remove ZooKeeper's user")
	}
}

func TestImageAsPeopleGiveIt(t *testing.T) {
	for values, want := range map[string]string{
		"image.repository=localhost:5000/zklease,image.tag=dev": "localhost:5000/zklease:dev",
		"image.repository=localhost:5000/zklease:dev":           "localhost:5000/zklease:dev",
		"image.repository=zklease@sha256:abc":                   "zklease@sha256:abc",
		"image.tag=20270102":                                    "zklease:20270102",
	} {
		container := render(t, values).operator(t).Spec.Template.Spec.Containers[0]
		if sidecar := container.Env[1].Value; container.Image != want || sidecar != want {
			t.Errorf("%s gives the operator %s and sidecars %s", values, container.Image, sidecar)
		}
	}
}

func TestLeastSessionTimeoutIsTheOperators(t *testing.T) {
	for _, tick := range []string{"2s", "100ms", "500ms", "0.7s", "1s", "3000ms", "25s"} {
		least := zksession.Config{Connect: "zk", Timeout: time.Second}
		var err error
		least.TickTime, err = time.ParseDuration(tick)
		testbed.Must(t, err)
		for least.Validate() != nil && least.Timeout < zksession.MaxTimeout {
			least.Timeout += time.Second
		}
		values := "externalZooKeeper.connect=zk,externalZooKeeper.tickTime=" + tick + ",sidecar.sessionTimeout="
		render(t, values+least.Timeout.String())
		if output, err := template(t, values+(least.Timeout-time.Second).String()); err == nil || !strings.Contains(output, "at least") {
			t.Errorf("a tick of %s takes %v, and a second less gave %v and %.300s", tick, least.Timeout, err, output)
		}
	}
	render(t, "sidecar.sessionTimeout=1m")
}

func TestBadValuesFailWithTheCause(t *testing.T) {
	for values, want := range map[string]string{
		"image.repository=":                                              "set image.repository",
		"image.repository=zklease:1,image.tag=2":                         "already ends in a tag",
		"redis.passwordSecret=login":                                     "set redis.address",
		"redis.address=redis://cache":                                    "host:port alone",
		"zookeeper.replica=1":                                            "'replica' not allowed",
		"zookeeper.replicas=2":                                           "/zookeeper/replicas",
		"sidecar.sessionTimeout=90s":                                     "/sidecar/sessionTimeout",
		"sidecar.sessionTimeout=2s":                                      "at least 5s",
		"externalZooKeeper.connect=zk,externalZooKeeper.tickTime=7s":     "at least 17s",
		"externalZooKeeper.connect=zk,externalZooKeeper.tickTime=0s":     "/externalZooKeeper/tickTime",
		"externalZooKeeper.connect=zk,externalZooKeeper.tickTime=1.2.3s": "/externalZooKeeper/tickTime",
		"externalZooKeeper.connect=zk://zk":                              "host:port",
		"externalZooKeeper.connect=/locks":                               "host:port",
		"externalZooKeeper.tls.enabled=true":                             "set externalZooKeeper.connect",
		"externalZooKeeper.connect=zk,zookeeper.replicas=1":              "leaves the bundled ensemble out",
	} {
		if output, err := template(t, values); err == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v and %.300s, want %q", values, err, output, want)
		}
	}
	if output, err := template(t, "", "--kube-version", "1.29.0"); err == nil || !strings.Contains(output, "kubeVersion") {
		t.Errorf("on Kubernetes 1.29: %v", err)
	}
}
