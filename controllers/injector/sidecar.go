package injector

import (
	"fmt"
	"path"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/zklease/zklease/controllers/state"
)

const (
	cliVolume = "zklease-cli"
	cliDir    = "/zklease"

	credentialsVolume = state.CredentialsSecret
	credentialsDir    = "/etc/zklease"

	imageUser = 65532
)

func volumes() []corev1.Volume {
	return []corev1.Volume{
		{Name: cliVolume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}},
		{Name: credentialsVolume, VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: state.CredentialsSecret}}},
	}
}

// sidecar has no probe: trouble with ZooKeeper is an
// answer of the API, never a reason to take the pod out of service.
func (s *settings) sidecar(pod *corev1.Pod) corev1.Container {
	container := corev1.Container{
		Name:            SidecarName,
		Image:           s.Image,
		ImagePullPolicy: corev1.PullPolicy(s.PullPolicy),
		Args:            []string{"sidecar"},
		Env:             s.sidecarEnv(),
		RestartPolicy:   new(corev1.ContainerRestartPolicyAlways),
		Resources:       s.Resources,
		SecurityContext: restricted(pod),
		VolumeMounts: []corev1.VolumeMount{
			{Name: cliVolume, MountPath: cliDir},
			{Name: credentialsVolume, MountPath: credentialsDir, ReadOnly: true},
		},
		// The kubelet starts the next container only after this. A startup probe would be slower, and
		// in Kubernetes 1.35.0 to 1.35.3 can keep crashed containers from restarting (kubernetes#136910).
		Lifecycle: &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{
			Exec: &corev1.ExecAction{Command: []string{"zklease", "pod", "copy-cli", cliDir, "--await", s.url()}},
		}},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if s.MetricsPort != 0 {
		container.Ports = []corev1.ContainerPort{{Name: "zklease-metrics", ContainerPort: int32(s.MetricsPort)}}
	}
	return container
}

func (s *settings) address() string { return fmt.Sprintf("127.0.0.1:%d", s.port) }

func (s *settings) url() string { return "http://" + s.address() }

func (s *settings) sidecarEnv() []corev1.EnvVar {
	env := []corev1.EnvVar{
		fromField("ZKLEASE_NAMESPACE", "metadata.namespace"),
		fromField("ZKLEASE_POD", "metadata.name"),
		fromField("ZKLEASE_POD_UID", "metadata.uid"),
		// This also follows a limit that a LimitRange or another webhook sets.
		{Name: "ZKLEASE_MEMORY_LIMIT_MIB", ValueFrom: &corev1.EnvVarSource{ResourceFieldRef: &corev1.ResourceFieldSelector{
			Resource: "limits.memory", Divisor: resource.MustParse("1Mi"),
		}}},
	}
	add := func(name, value string) { env = append(env, corev1.EnvVar{Name: name, Value: value}) }
	add("ZKLEASE_LISTEN", s.address())
	add("ZKLEASE_ZOOKEEPER", s.zooKeeper.Connect)
	add("ZKLEASE_SESSION_TIMEOUT", s.zooKeeper.Timeout.String())
	add("ZKLEASE_TICK_TIME", s.zooKeeper.TickTime.String())
	add("ZKLEASE_CREDENTIALS_FILE", path.Join(credentialsDir, state.CredentialsKey))
	if s.zooKeeper.TLS {
		add("ZKLEASE_TLS", "true")
	}
	if s.zooKeeper.TLSCAFile != "" {
		add("ZKLEASE_TLS_CA_FILE", path.Join(credentialsDir, corev1.ServiceAccountRootCAKey))
	}
	if s.zooKeeper.TLSCertFile != "" {
		add("ZKLEASE_TLS_CERT_FILE", path.Join(credentialsDir, corev1.TLSCertKey))
		add("ZKLEASE_TLS_KEY_FILE", path.Join(credentialsDir, corev1.TLSPrivateKeyKey))
	}
	if s.MetricsPort != 0 {
		add("ZKLEASE_METRICS_LISTEN", fmt.Sprintf(":%d", s.MetricsPort))
	}
	return env
}

func fromField(name, field string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: field}}}
}

// restricted meets the restricted Pod Security Standard. It names a user only
// where the pod's is root, since some platforms assign users themselves.
func restricted(pod *corev1.Pod) *corev1.SecurityContext {
	context := &corev1.SecurityContext{
		RunAsNonRoot:             new(true),
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		SeccompProfile:           &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
	if shared := pod.Spec.SecurityContext; shared != nil && shared.RunAsUser != nil && *shared.RunAsUser == 0 {
		context.RunAsUser = new(int64(imageUser))
	}
	return context
}
