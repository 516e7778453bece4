package monitoring

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

const (
	chart     = "../../charts/zklease"
	alerts    = chart + "/files/alerts.yaml"
	dashboard = chart + "/files/dashboard.json"
	manual    = "../../docs/metrics.md"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(text)
}

func run(t *testing.T, input, tool string, args ...string) string {
	t.Helper()
	path, err := testbed.Tool("bin/" + tool)
	testbed.Must(t, err)
	cmd := exec.Command(path, args...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", tool, args, err, output)
	}
	return string(output)
}

type ruleFile struct {
	Groups []struct {
		Rules []struct{ Alert, Expr string }
	}
}

func alertRules(t *testing.T) (file ruleFile) {
	testbed.Must(t, yaml.Unmarshal([]byte(read(t, alerts)), &file))
	return file
}

func TestEachAlertFiresWhenItShouldAndIsDocumented(t *testing.T) {
	const cases = "testdata/alerts.yaml"
	run(t, "", "promtool", "check", "rules", alerts)
	run(t, "", "promtool", "test", "rules", cases)
	for _, rule := range alertRules(t).Groups[0].Rules {
		for _, file := range []string{cases, manual} {
			if !strings.Contains(read(t, file), rule.Alert) {
				t.Errorf("%s is not in %s", rule.Alert, file)
			}
		}
	}
}

func TestTheChartShipsTheRulesAndTheDashboardUnchanged(t *testing.T) {
	render := func(name string, into any) {
		read(t, chart+"/templates/"+name+".yaml") // This makes go test notice a change to it.
		testbed.Must(t, yaml.Unmarshal([]byte(run(t, "", "helm", "template", chart,
			"--set", "image.repository=zklease,"+name+".enabled=true", "--show-only", "templates/"+name+".yaml")), into))
	}
	var rule struct{ Spec ruleFile }
	var configMap struct{ Data map[string]string }
	render("alerts", &rule)
	render("dashboard", &configMap)
	if diff := cmp.Diff(alertRules(t), rule.Spec) + cmp.Diff(read(t, dashboard), configMap.Data["zklease.json"]+"\n"); diff != "" {
		t.Error(diff)
	}
}

// queries returns every query of the alerts and the dashboard, with Grafana's variables filled in.
func queries(t *testing.T) (all []string) {
	var board struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	filled := strings.NewReplacer("$__rate_interval", "5m", "$namespace", ".*", "$lock", ".*").Replace(read(t, dashboard))
	testbed.Must(t, json.Unmarshal([]byte(filled), &board))
	for _, variable := range board.Templating.List {
		if variable.Type == "query" {
			all = append(all, regexp.MustCompile(`^label_values\((.*), (\w+)\)$`).ReplaceAllString(variable.Query, "count by ($2) ($1)"))
		}
	}
	for _, panel := range board.Panels {
		for _, target := range panel.Targets {
			all = append(all, target.Expr)
		}
	}
	for _, rule := range alertRules(t).Groups[0].Rules {
		all = append(all, rule.Expr)
	}
	return all
}

func TestEveryQueryIsPromQL(t *testing.T) {
	rules := []byte("groups:\n- name: all\n  rules:\n")
	for i, query := range queries(t) {
		rules = fmt.Appendf(rules, "  - {record: query%d, expr: %q}\n", i, query)
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	testbed.Must(t, os.WriteFile(file, rules, 0o600))
	run(t, "", "promtool", "check", "rules", file)
}

// scrapeBoth returns zklease's own metrics from a real operator and a real sidecar that has lost a lease, and holds another.
func scrapeBoth(t *testing.T) string {
	operatorAddr, err := testbed.FreeAddr()
	testbed.Must(t, err)
	sidecarAddr, err := testbed.FreeAddr()
	testbed.Must(t, err)
	stack := kube.NewStack(t, kube.StackOptions{OperatorArgs: func(*testbed.ZooKeeper) []string { return []string{"--metrics-listen", operatorAddr} }})
	stack.MustDeclare(t, "vendor", v1alpha1.DistributedLockSpec{Type: v1alpha1.Semaphore, Permits: new(int32(2))})
	link := testbed.NewProxy(t, stack.ZooKeeper.ConnectString())
	sidecar := stack.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: link.Addr(), SessionTimeout: 4 * time.Second, Args: []string{"--metrics-listen", sidecarAddr}})

	scrape := func(addr string, wanted ...string) (ours string) {
		testbed.Eventually(t, func() error {
			reply := testbed.API{URL: "http://" + addr}.Call(t.Context(), http.MethodGet, "/metrics", "")
			for _, want := range wanted {
				if !strings.Contains(reply.Body, want) {
					return fmt.Errorf("no %s in %v", want, reply)
				}
			}
			ours = strings.Join(regexp.MustCompile(`(?m)^(# \w+ )?zklease_.*\n`).FindAllString(reply.Body, -1), "")
			return nil
		})
		return ours
	}
	sidecar.MustAcquire(t, "vendor")
	link.Drop()
	scrape(sidecarAddr, "zookeeper_connected 0", `leases_lost_total{cause="store",lock="vendor",lock_namespace="default"} 1`)
	link.Heal()
	sidecar.MustAcquire(t, "vendor")
	return scrape(sidecarAddr, "zookeeper_connected 1") + scrape(operatorAddr, "oldest_holder_age")
}

var (
	metricName = regexp.MustCompile(`zklease_\w+`)
	// labelUses finds the lists after `by`, and the names in matchers.
	labelUses = regexp.MustCompile(`by \(([^)]*)\)|(\w+)[=!][~"=]?"`)
)

func TestQueriesAndDocsNameRealMetricsAndLabels(t *testing.T) {
	served := scrapeBoth(t)
	run(t, served, "promtool", "check", "metrics")

	for _, query := range queries(t) {
		names := metricName.FindAllString(query, -1)
		if len(names) == 0 {
			t.Errorf("%q names no metric", query)
		}
		for _, name := range names {
			series := regexp.MustCompile(`(?m)^` + name + `[{ ].*`).FindString(served)
			if series == "" {
				t.Errorf("%q: no program serves %s", query, name)
			}
			for _, use := range labelUses.FindAllStringSubmatch(query, -1) {
				for label := range strings.SplitSeq(use[1]+use[2], ", ") {
					// Prometheus adds namespace itself.
					if label != "namespace" && !regexp.MustCompile(`[{,]`+label+`="`).MatchString(series) {
						t.Errorf("%q: %s has no label %s", query, name, label)
					}
				}
			}
		}
	}

	inServed, inManual := map[string]bool{}, map[string]bool{}
	for _, match := range regexp.MustCompile(`# TYPE (\w+)`).FindAllStringSubmatch(served, -1) {
		inServed[match[1]] = true
	}
	for _, name := range metricName.FindAllString(read(t, manual), -1) {
		inManual[name] = true
	}
	if diff := cmp.Diff(inServed, inManual); diff != "" {
		t.Errorf("%s (-served +documented):\n%s", manual, diff)
	}
}
