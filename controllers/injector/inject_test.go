package injector

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"github.com/google/go-cmp/cmp"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

var update = flag.Bool("update", false, "rewrite testdata/*.injected.yaml")

var ensemble = zksession.Config{Connect: "zk-0:2181,zk-1:2181/locks", Timeout: 15 * time.Second, TickTime: 2 * time.Second}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func configured(t *testing.T, args ...string) Config {
	t.Helper()
	var config Config
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	config.AddFlags(flags)
	err := flags.Parse(append(args, "--sidecar-image=zklease:1",
		`--sidecar-resources={"requests":{"cpu":"10m","memory":"32Mi"},"limits":{"cpu":"500m","memory":"256Mi"}}`))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func decode(manifest []byte) *corev1.Pod {
	var pod corev1.Pod
	return must(&pod, yaml.Unmarshal(manifest, &pod))
}

func injected(manifest []byte, config Config, zooKeeper zksession.Config) []byte {
	changes := must(inject(decode(manifest), config, zooKeeper))
	patched := must(must(jsonpatch.DecodePatch(must(json.Marshal(changes)))).Apply(must(yaml.YAMLToJSON(manifest))))
	return must(yaml.JSONToYAML(patched))
}

func TestFixtures(t *testing.T) {
	config := configured(t)
	for _, name := range []string{"annotated", "own-sidecar", "plain"} {
		t.Run(name, func(t *testing.T) {
			got := injected(must(os.ReadFile(filepath.Join("testdata", name+".yaml"))), config, ensemble)
			golden := filepath.Join("testdata", name+".injected.yaml")
			if *update {
				must(0, os.WriteFile(golden, got, 0o644))
			}
			if diff := cmp.Diff(string(must(os.ReadFile(golden))), string(got)); diff != "" {
				t.Errorf("-want +got (accept with -update):\n%s", diff)
			}
			if again, err := inject(decode(got), config, ensemble); err != nil || len(again) > 0 {
				t.Errorf("a second pass gave %v, %v", again, err)
			}
		})
	}
}

func TestSidecarReadsTLSFilesFromItsOwnSecret(t *testing.T) {
	secured := ensemble
	secured.TLS, secured.TLSCAFile, secured.TLSCertFile, secured.TLSKeyFile = true, "/operator/ca", "/operator/cert", "/operator/key"
	secured.Credentials, secured.CredentialsFile = []string{"operator:hunter2"}, "/operator/credentials"
	manifest := injected(must(os.ReadFile("testdata/plain.yaml")), configured(t), secured)

	env := decode(manifest).Spec.InitContainers[0].Env
	for name, value := range map[string]string{
		"ZKLEASE_TLS":           "true",
		"ZKLEASE_TLS_CA_FILE":   "/etc/zklease/ca.crt",
		"ZKLEASE_TLS_CERT_FILE": "/etc/zklease/tls.crt",
		"ZKLEASE_TLS_KEY_FILE":  "/etc/zklease/tls.key",
	} {
		if !slices.Contains(env, corev1.EnvVar{Name: name, Value: value}) {
			t.Errorf("%s=%s is missing", name, value)
		}
	}
	if strings.Contains(string(manifest), "operator") {
		t.Errorf("the operator's settings reached the pod:\n%s", manifest)
	}
}

func TestPullSecretsJoinThePodsOwn(t *testing.T) {
	manifest := `{metadata: {labels: {zklease.dev/inject: "true"}}, spec: {imagePullSecrets: [{name: own}, {name: both}]}}`
	got := decode(injected([]byte(manifest), configured(t, "--sidecar-pull-secrets=ours,both"), ensemble)).Spec.ImagePullSecrets
	if diff := cmp.Diff([]corev1.LocalObjectReference{{Name: "ours"}, {Name: "own"}, {Name: "both"}}, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	config := configured(t, "--sidecar-metrics-port=9070")
	annotated := func(name, value string) string {
		return "metadata: {annotations: {zklease.dev/" + name + ": '" + value + "'}}"
	}
	for _, test := range []struct{ manifest, want string }{
		{"metadata: {labels: {zklease.dev/inject: enabled}}", `is "enabled": make it "true"`},
		{"spec: {hostNetwork: true}", "node's loopback"},
		{"spec: {os: {name: windows}}", "Linux alone"},
		{"spec: {containers: [{name: zklease-sidecar}]}", "has the sidecar's name"},
		{"spec: {initContainers: [{name: zklease-sidecar}]}", "has the sidecar's name"},
		{"spec: {containers: [{name: app, volumeMounts: [{name: data, mountPath: /zklease/}]}]}", "app mounts the volume data at /zklease"},
		{"spec: {containers: [{name: app, ports: [{containerPort: 7070}]}]}", "annotation zklease.dev/port"},
		{"spec: {containers: [{name: app, ports: [{containerPort: 9070}]}]}", "annotation zklease.dev/metrics-port"},
		{annotated("sessionTimeout", "30s"), "sessionTimeout is unknown"},
		{annotated("port", "80"), "1024 to 65535"},
		{annotated("port", "0"), "1024 to 65535"},
		{annotated("port", "00"), "1024 to 65535"},
		{annotated("port", "70000"), "1024 to 65535"},
		{annotated("port", "9070"), "would share port 9070"},
		{annotated("session-timeout", "soon"), "such as 30s"},
		{annotated("session-timeout", "2m"), "at most 1m0s"},
		{annotated("session-timeout", "1s"), `session-timeout is "1s"`},
		{annotated("memory-limit", "64MB"), "give a quantity"},
		{annotated("cpu-request", "-1"), "give a quantity"},
		{annotated("memory-request", "1Gi"), "1Gi, exceeds its limit, 256Mi: change zklease.dev/memory-request or zklease.dev/memory-limit"},
	} {
		pod := decode([]byte(test.manifest))
		if pod.Labels == nil {
			pod.Labels = map[string]string{Label: "true"}
		}
		if _, err := inject(pod, config, ensemble); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("%s: got %v, want %q", test.manifest, err, test.want)
		}
	}
}
