package injector

import (
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// refusal says why the sidecar cannot work in this pod, if it cannot.
func (s *settings) refusal(pod *corev1.Pod) error {
	if value := pod.Labels[Label]; value != "true" {
		return fmt.Errorf(`the label %s is %q: make it "true" or "false"`, Label, value)
	}
	if pod.Spec.HostNetwork {
		return errors.New("a hostNetwork pod shares the node's loopback, so every process on the node could take and release " +
			"this namespace's locks: turn hostNetwork off, or remove the label " + Label)
	}
	if pod.Spec.OS != nil && pod.Spec.OS.Name == corev1.Windows {
		return errors.New("the sidecar runs on Linux alone: remove the label " + Label)
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.Name == SidecarName && hasSidecar(pod) {
			continue
		}
		if err := s.clash(container); err != nil {
			return fmt.Errorf("the container %s %w", container.Name, err)
		}
	}
	return nil
}

func (s *settings) clash(container corev1.Container) error {
	if container.Name == SidecarName {
		return errors.New("has the sidecar's name, but is not an init container with restartPolicy Always: rename it")
	}
	for _, mount := range container.VolumeMounts {
		if path.Clean(mount.MountPath) == cliDir && mount.Name != cliVolume {
			return fmt.Errorf("mounts the volume %s at %s, where the zklease command goes: mount it elsewhere", mount.Name, cliDir)
		}
	}
	for _, port := range container.Ports {
		if port.Protocol != "" && port.Protocol != corev1.ProtocolTCP {
			continue
		}
		switch port.ContainerPort {
		case int32(s.port):
			return fmt.Errorf("uses port %d: move the sidecar's API with the annotation %sport", s.port, annotationPrefix)
		case int32(s.MetricsPort):
			return fmt.Errorf("uses port %d: move the sidecar's metrics with the annotation %smetrics-port", s.MetricsPort, annotationPrefix)
		}
	}
	return nil
}

func hasSidecar(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.InitContainers, func(container corev1.Container) bool {
		return container.Name == SidecarName &&
			container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
	})
}
