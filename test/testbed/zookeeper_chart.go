package testbed

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"sigs.k8s.io/yaml"
)

// bundledEnsemble is how the chart runs ZooKeeper.
type bundledEnsemble struct {
	// settings is its zoo.cfg, whose addresses and paths a test's own must follow.
	settings  string
	javaFlags []string
}

// quorumLogin stands for the Secret that the operator makes for the members.
const quorumLogin = `QuorumServer { org.apache.zookeeper.server.auth.DigestLoginModule required user_member="test"; };
QuorumLearner { org.apache.zookeeper.server.auth.DigestLoginModule required username="member" password="test"; };
`

// followChart reads config/deploy, which is rendered from the chart, and which the chart's tests hold equal to it.
func (z *ZooKeeper) followChart() error {
	var config struct{ Data map[string]string }
	var set struct {
		Spec struct {
			Template struct {
				Spec struct {
					Containers []struct {
						Env []struct{ Name, Value string }
					}
				}
			}
		}
	}
	if err := errors.Join(readDeployed("zookeeper-config.yaml", "ConfigMap", &config), readDeployed("zookeeper.yaml", "StatefulSet", &set)); err != nil {
		return err
	}
	z.bundled = &bundledEnsemble{settings: config.Data["zoo.cfg"]}
	for _, variable := range set.Spec.Template.Spec.Containers[0].Env {
		if variable.Name == "JVMFLAGS" {
			z.bundled.javaFlags = strings.Fields(strings.ReplaceAll(variable.Value, "=/quorum/", "="+z.dir+"/"))
		}
	}
	tick := regexp.MustCompile(`(?m)^tickTime=(\d+)$`).FindStringSubmatch(z.bundled.settings)
	if tick == nil || z.bundled.javaFlags == nil {
		return errors.New("the chart no longer sets tickTime and JVMFLAGS where they were")
	}
	var err error
	z.Tick, err = time.ParseDuration(tick[1] + "ms")
	z.options.Nodes = strings.Count(z.bundled.settings, "\nserver.")
	return errors.Join(err, os.WriteFile(filepath.Join(z.dir, "jaas.conf"), []byte(quorumLogin), 0o600))
}

func readDeployed(file, kind string, into any) error {
	root, err := Root()
	if err != nil {
		return err
	}
	text, err := os.ReadFile(filepath.Join(root, "config", "deploy", file))
	if err != nil {
		return err
	}
	for document := range strings.SplitSeq(string(text), "\n---\n") {
		if strings.Contains(document, "\nkind: "+kind+"\n") {
			return yaml.Unmarshal([]byte(document), into)
		}
	}
	return fmt.Errorf("%s has no %s", file, kind)
}
