package injector

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

const (
	annotationPrefix = "zklease.dev/"
	defaultPort      = 7070
)

// settings describe one pod's sidecar: the installer's choices, then the pod's annotations.
type settings struct {
	Config
	zooKeeper zksession.Config
	port      uint16
}

var annotations = map[string]func(*settings, string) error{
	"port":            (*settings).setPort,
	"metrics-port":    func(s *settings, value string) error { return parsePort(value, &s.MetricsPort) },
	"session-timeout": (*settings).setSessionTimeout,
	"cpu-request":     func(s *settings, value string) error { return set(&s.Resources.Requests, corev1.ResourceCPU, value) },
	"cpu-limit":       func(s *settings, value string) error { return set(&s.Resources.Limits, corev1.ResourceCPU, value) },
	"memory-request":  func(s *settings, value string) error { return set(&s.Resources.Requests, corev1.ResourceMemory, value) },
	"memory-limit":    func(s *settings, value string) error { return set(&s.Resources.Limits, corev1.ResourceMemory, value) },
}

func settingsFor(pod *corev1.Pod, config Config, zooKeeper zksession.Config) (*settings, error) {
	s := &settings{Config: config, zooKeeper: zooKeeper, port: defaultPort}
	s.Resources = *config.Resources.DeepCopy()

	for _, key := range slices.Sorted(maps.Keys(pod.Annotations)) {
		name, ours := strings.CutPrefix(key, annotationPrefix)
		if !ours || key == Label {
			continue
		}
		apply, known := annotations[name]
		if !known {
			return nil, fmt.Errorf("the annotation %s is unknown: after %s comes one of %s",
				key, annotationPrefix, strings.Join(slices.Sorted(maps.Keys(annotations)), ", "))
		}
		if err := apply(s, strings.TrimSpace(pod.Annotations[key])); err != nil {
			return nil, fmt.Errorf("the annotation %s is %q: %w", key, pod.Annotations[key], err)
		}
	}

	if s.port == s.MetricsPort {
		return nil, fmt.Errorf("the sidecar's API and its metrics would share port %d: change %sport or %[2]smetrics-port", s.port, annotationPrefix)
	}
	for name, limit := range s.Resources.Limits {
		if request := s.Resources.Requests[name]; request.Cmp(limit) > 0 {
			return nil, fmt.Errorf("the sidecar's %s request, %s, exceeds its limit, %s: change %s%[1]s-request or %[4]s%[1]s-limit",
				name, &request, &limit, annotationPrefix)
		}
	}
	return s, nil
}

func (s *settings) setPort(value string) error {
	if err := parsePort(value, &s.port); err != nil || s.port == 0 {
		return errPort
	}
	return nil
}

var errPort = errors.New("give a port from 1024 to 65535")

// parsePort takes 0, or a port that needs no privilege.
func parsePort(value string, port *uint16) error {
	number, err := strconv.ParseUint(value, 10, 16)
	if err != nil || number != 0 && number < 1024 {
		return errPort
	}
	*port = uint16(number)
	return nil
}

func (s *settings) setSessionTimeout(value string) error {
	if _, err := strconv.Atoi(value); err == nil {
		value += "s"
	}
	timeout, err := time.ParseDuration(value)
	if err != nil {
		return errors.New("give a duration, such as 30s")
	}
	s.zooKeeper.Timeout = timeout
	timing := zksession.Config{Connect: s.zooKeeper.Connect, TickTime: s.zooKeeper.TickTime, Timeout: timeout}
	return timing.Validate()
}

func set(list *corev1.ResourceList, name corev1.ResourceName, value string) error {
	if strings.EqualFold(value, "none") {
		delete(*list, name)
		return nil
	}
	quantity, err := resource.ParseQuantity(value)
	if err != nil || quantity.Sign() < 0 {
		return errors.New("give a quantity, such as 100m of CPU or 64Mi of memory, or none")
	}
	if *list == nil {
		*list = corev1.ResourceList{}
	}
	(*list)[name] = quantity
	return nil
}
