package dev

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/client-go/kubernetes"

	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// The resource's rules are written twice: for the API server, and in manifests.go.
func TestAManifestIsJudgedAsAClusterJudgesIt(t *testing.T) {
	spec := func(fields string) string { return "metadata: {name: db}\nspec: {" + fields + "}" }
	metadata := func(fields string) string { return "metadata: {name: db, " + fields + "}" }
	long := strings.Repeat
	sharedWith := func(count int) string {
		var names []byte
		for i := range count {
			names = fmt.Appendf(names, "n%d,", i)
		}
		return spec("sharedWith: [" + string(names) + "]")
	}
	valid := []string{
		"metadata: {name: a.b--c}", "metadata: {name: '7'}", "metadata: {name: 'no'}", "metadata: {name: 2027-01-04}",
		"metadata: {name: " + long("a", 253) + "}", "metadata: {name: db}\nspec:", "metadata: {name: db}\nstatus: {held: 1}",
		metadata("namespace: default"), metadata("namespace: ''"), metadata("finalizers: [zklease.dev/holders]"),
		metadata("labels: {app.kubernetes.io/name: A_b.c, empty: '', 7: a, y: b, day: 2027-01-04}"), metadata("labels: null"),
		metadata("labels: &l {a: b}, annotations: {<<: *l, Example.com/Note: any text}"),
		metadata("labels: {" + long("a", 63) + ": " + long("a", 63) + "}"),
		metadata("uid: u, generation: 2, creationTimestamp: 2027-01-04T00:00:00Z, managedFields: [], generateName: db-, selfLink: /a"),
		metadata("ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}], deletionTimestamp: null, deletionGracePeriodSeconds: 0"),

		spec(""), spec("type: null, permits: null, path: null, keyed: null, access: null, sharedWith: null, fairness: null, backend: null"),
		spec("type: ReadWrite, fairness: Strict, access: Namespace, backend: ZooKeeper"),
		spec("type: Semaphore, permits: 0"), spec("type: Semaphore, permits: 10000"), spec("type: Semaphore, permits: 3.0"),
		spec("keyed: true"), spec("keyed: yes"), spec("keyed: Off"),
		spec("path: /curator/.a/b.., access: Open"), spec("path: /" + long("é", 511)),
		spec("sharedWith: [default, 'y', " + long("a", 63) + "]"), sharedWith(0), sharedWith(64),
		spec("backend: Redis"), spec("backend: Redis, type: ReentrantMutex, access: Namespace, keyed: true"),
	}
	invalid := []string{
		"", "metadata: db", "metadata: {name: My_Lock}", "metadata: {name: 7}", "metadata: {name: no}", "metadata: {Name: db}",
		"metadata: {name: " + long("a", 254) + "}",
		"metadata:\n  name: db\n  spec:\n    type: ReadWrite", "metadata: {name: db}\ntype: ReadWrite", "metadata: {name: db}\nSpec: {}",
		"metadata: {name: db}\nspec: Mutex", "metadata: {name: a}\n" + header + "metadata: {name: b}",
		metadata("namepsace: shop"), metadata("namespace: Shop"), metadata("name: again"), metadata("finalizers: a"), metadata("finalizers: [a b]"),
		metadata("labels: [a]"), metadata("labels: {a: 1}"), metadata("labels: {a: on}"), metadata("labels: {a: b c}"), metadata("labels: {a: b/c}"),
		metadata("labels: {a/b/c: d}"), metadata("labels: {A.com/b: c}"), metadata("labels: {'': a}"), metadata("labels: {a/: b}"),
		metadata("labels: {" + long("a", 64) + ": a}"), metadata("labels: {a: " + long("a", 64) + "}"),
		metadata("annotations: {a: true}"), metadata("annotations: {a b: c}"),

		spec("permit: 3"), spec("sharedwith: [a]"), spec("Type: Mutex"), spec("keyed: true, keyed: false"),
		spec("type: mutex"), spec("type: ''"), spec("fairness: fair"), spec("fairness: ''"),
		spec("access: open"), spec("access: ''"), spec("backend: etcd"), spec("backend: ''"),
		spec("permits: 0"), spec("type: Semaphore"), spec("type: Semaphore, permits: -1"), spec("type: Semaphore, permits: 10001"),
		spec("type: Semaphore, permits: 2.5"), spec("type: Semaphore, permits: '3'"),
		spec("keyed: 'yes'"), spec("keyed: 'true'"), spec("keyed: 1"),
		spec("path: ''"), spec("path: /"), spec("path: a"), spec("path: /a/"), spec("path: /a//b"), spec("path: /a/./b"), spec("path: /a/.."),
		spec(`path: "/a\n"`), spec(`path: "/\u009f"`), spec(`path: "/\ue000"`), spec("path: /🔒"), spec("path: /" + long("a", 512)),
		spec("sharedWith: a"), spec("sharedWith: ['*']"), spec("sharedWith: [a, b, a]"), spec("sharedWith: ['']"), spec("sharedWith: [null]"),
		spec("sharedWith: [7]"), spec("sharedWith: [y]"), spec("sharedWith: [" + long("a", 64) + "]"), sharedWith(65),
		spec("backend: Redis, type: ReadWrite"), spec("backend: Redis, type: Semaphore, permits: 1"),
		spec("backend: Redis, path: /a"), spec("backend: Redis, access: Open"),
	}

	cluster, err := kubernetes.NewForConfig(kube.NewAPIServer(t).Config)
	testbed.Must(t, err)
	for want, corpus := range map[bool][]string{true: valid, false: invalid} {
		for _, body := range corpus {
			text := []byte(header + body)
			byCluster := cluster.RESTClient().Post().AbsPath("/apis", apiVersion, "namespaces/default/distributedlocks").
				Param("fieldValidation", "Strict").Param("dryRun", "All").SetHeader("Content-Type", "application/yaml").
				Body(text).Do(t.Context()).Error()
			if _, byDev := parse(text); (byCluster == nil) != want || (byDev == nil) != want {
				t.Errorf("%.200s\nshould be valid: %v\ncluster: %v\ndev: %v", body, want, byCluster, byDev)
			}
		}
	}
}
