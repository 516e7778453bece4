// Package injector adds the sidecar to pods that ask for it with a label.
package injector

import (
	"fmt"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

const (
	// Label asks for the sidecar when it is "true".
	Label = "zklease.dev/inject"
	// SidecarName names the init container that runs the sidecar.
	SidecarName = "zklease-sidecar"
)

// Config is what the installer chooses for every sidecar.
type Config struct {
	// Image is empty where nothing is injected.
	Image       string
	PullPolicy  string
	PullSecrets []string
	Resources   corev1.ResourceRequirements
	// MetricsPort is 0 where sidecars serve no metrics.
	MetricsPort uint16
}

// AddFlags registers the operator's flags for injection.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Image, "sidecar-image", "", "image of injected sidecars; without one the webhook is off")
	flags.StringVar(&c.PullPolicy, "sidecar-pull-policy", string(corev1.PullIfNotPresent), "imagePullPolicy of injected sidecars")
	flags.StringSliceVar(&c.PullSecrets, "sidecar-pull-secrets", nil, "imagePullSecrets to add to injected pods")
	flags.Uint16Var(&c.MetricsPort, "sidecar-metrics-port", 0, "port on which injected sidecars serve metrics; 0 for none")
	flags.Func("sidecar-resources", "requests and limits of injected sidecars, as JSON", func(text string) error {
		if err := yaml.UnmarshalStrict([]byte(text), &c.Resources); err != nil {
			return fmt.Errorf(`give a container's resources, such as {"limits":{"memory":"256Mi"}}: %w`, err)
		}
		return nil
	})
}
