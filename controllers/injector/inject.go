package injector

import (
	"fmt"
	"slices"
	"strings"

	"gomodules.xyz/jsonpatch/v2"
	corev1 "k8s.io/api/core/v1"

	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// evictableVolumes lists the local volumes that need not stop the cluster autoscaler from draining a node.
const evictableVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"

// patch is built op by op. A diff of two typed pods would compare lists by index,
// and so move fields newer than our types from one container to another.
type patch []jsonpatch.Operation

// inject returns the patch that gives a pod its sidecar, or the reason to refuse the pod.
// It adds only what is missing, so a pod may pass through it again, or bring a sidecar of its own.
func inject(pod *corev1.Pod, config Config, zooKeeper zksession.Config) (patch, error) {
	s, err := settingsFor(pod, config, zooKeeper)
	if err != nil {
		return nil, err
	}
	if err := s.refusal(pod); err != nil {
		return nil, err
	}

	var p patch
	for i, container := range pod.Spec.Containers {
		p.equip(fmt.Sprintf("/spec/containers/%d", i), container, s.url())
	}
	for i, container := range pod.Spec.InitContainers {
		if container.Name != SidecarName {
			p.equip(fmt.Sprintf("/spec/initContainers/%d", i), container, s.url())
		}
	}
	if !hasSidecar(pod) {
		prepend(&p, "/spec/initContainers", pod.Spec.InitContainers, s.sidecar(pod))
	}

	var pullSecrets []corev1.LocalObjectReference
	for _, name := range s.PullSecrets {
		pullSecrets = append(pullSecrets, corev1.LocalObjectReference{Name: name})
	}
	addMissing(&p, "/spec/imagePullSecrets", pod.Spec.ImagePullSecrets, pullSecrets, func(r corev1.LocalObjectReference) string { return r.Name })
	addMissing(&p, "/spec/volumes", pod.Spec.Volumes, volumes(), func(v corev1.Volume) string { return v.Name })
	p.keepEvictable(pod.Annotations)
	return p, nil
}

// equip gives an app's container the CLI and its variables. They go first, so that its own can refer to them.
func (p *patch) equip(at string, container corev1.Container, url string) {
	own := corev1.EnvVar{Name: "ZKLEASE_CONTAINER", Value: container.Name}
	for i, variable := range container.Env {
		// A name copied from another container would have this one's leases freed when that one crashes.
		if variable.Name == own.Name && variable != own {
			*p = append(*p, jsonpatch.NewOperation("replace", fmt.Sprintf("%s/env/%d", at, i), own))
		}
	}
	addMissing(p, at+"/env", container.Env, []corev1.EnvVar{{Name: "ZKLEASE_URL", Value: url}, own},
		func(v corev1.EnvVar) string { return v.Name })
	addMissing(p, at+"/volumeMounts", container.VolumeMounts, []corev1.VolumeMount{{Name: cliVolume, MountPath: cliDir, ReadOnly: true}},
		func(m corev1.VolumeMount) string { return m.MountPath })
}

func (p *patch) keepEvictable(annotations map[string]string) {
	listed := strings.FieldsFunc(annotations[evictableVolumes], func(r rune) bool { return r == ',' })
	if slices.Contains(listed, cliVolume) {
		return
	}
	if len(annotations) == 0 {
		p.add("/metadata/annotations", map[string]string{})
	}
	p.add("/metadata/annotations/"+strings.ReplaceAll(evictableVolumes, "/", "~1"), strings.Join(append(listed, cliVolume), ","))
}

func (p *patch) add(path string, value any) {
	*p = append(*p, jsonpatch.NewOperation("add", path, value))
}

func addMissing[T any](p *patch, path string, existing, wanted []T, key func(T) string) {
	missing := slices.DeleteFunc(wanted, func(item T) bool {
		return slices.ContainsFunc(existing, func(other T) bool { return key(other) == key(item) })
	})
	prepend(p, path, existing, missing...)
}

func prepend[T any](p *patch, path string, existing []T, items ...T) {
	if len(existing) == 0 && len(items) > 0 {
		p.add(path, []T{})
	}
	for i, item := range items {
		p.add(fmt.Sprintf("%s/%d", path, i), item)
	}
}
