package ensemble

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// electionTime is what a lease must have left when followers give up on their leader: time to elect another, and to reach it.
const electionTime = 4 * time.Second

// Settings are the worst that any server of an ensemble has shown.
type Settings struct {
	SkipsACLs bool

	// statedTick is the operator's --tick-time.
	statedTick, tick time.Duration
	// leaderSilence is how long followers wait for a silent leader. If silenceHidden, some server would not say.
	leaderSilence time.Duration
	silenceHidden bool
	// leastValidity is what a healthy lease always has left.
	leastValidity time.Duration
	// oldVersion is that of a server with a known fault, if any.
	oldVersion string
}

// Examine asks every server that is within reach. The tree's root must exist, and be private.
func Examine(ctx context.Context, config zksession.Config) (Settings, error) {
	servers, err := config.Servers()
	if err != nil {
		return Settings{}, err
	}
	each, errs := make([]Settings, len(servers)), make([]error, len(servers))
	var asking sync.WaitGroup
	for i, server := range servers {
		asking.Go(func() { each[i], errs[i] = examineServer(ctx, config, server) })
	}
	asking.Wait()
	if !slices.Contains(errs, nil) {
		return Settings{}, errs[0]
	}
	worst := Settings{statedTick: config.TickTime, leastValidity: zksession.MaxTimeout}
	for i, s := range each {
		if errs[i] == nil {
			worst.SkipsACLs, worst.silenceHidden = worst.SkipsACLs || s.SkipsACLs, worst.silenceHidden || s.silenceHidden
			worst.tick, worst.leaderSilence = max(worst.tick, s.tick), max(worst.leaderSilence, s.leaderSilence)
			worst.leastValidity, worst.oldVersion = min(worst.leastValidity, s.leastValidity), cmp.Or(worst.oldVersion, s.oldVersion)
		}
	}
	return worst, nil
}

func examineServer(ctx context.Context, config zksession.Config, server string) (s Settings, err error) {
	if s.tick, err = config.ServerTick(ctx, server); err != nil {
		return s, err
	}
	// A server may hide either answer, which leaves the values empty.
	conf, _ := config.Ask(ctx, server, "conf")
	status, _ := config.Ask(ctx, server, "srvr")
	syncLimit, err := strconv.Atoi(conf["syncLimit"])
	s.leaderSilence, s.silenceHidden = time.Duration(syncLimit)*s.tick, err != nil && status["Mode"] != "standalone"
	if v, err := version.ParseGeneric(status["Zookeeper version"]); err == nil && hasACLFault(v) {
		s.oldVersion = v.String()
	}

	// A stranger has some password, since an ensemble may turn away those who have none.
	config.Connect, config.Log = server+config.Chroot(), nil
	config.Credentials, config.CredentialsFile = []string{"zklease-stranger:" + rand.Text()}, ""
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	stranger, err := zksession.Open(ctx, config)
	if err != nil {
		return s, err
	}
	defer stranger.Close()
	s.leastValidity = stranger.LeastValidity()
	if err = stranger.Sync(); err == nil {
		_, _, err = stranger.Get(zkformat.Root)
	}
	if s.SkipsACLs = err == nil; errors.Is(err, zk.ErrNoAuth) {
		return s, nil
	}
	return s, err
}

// hasACLFault is about ZOOKEEPER-4846.
func hasACLFault(v *version.Version) bool {
	return v.LessThan(version.MustParse("3.8.5")) || v.Minor() == 9 && v.LessThan(version.MustParse("3.9.4"))
}

// Condition says what is unsafe. Its reason is the gravest finding, and its message has them all.
func (s Settings) Condition() metav1.Condition {
	condition := metav1.Condition{Type: v1alpha1.ConditionEnsembleSafe, Status: metav1.ConditionFalse}
	var findings []string
	find := func(reason, format string, args ...any) {
		condition.Reason, findings = cmp.Or(condition.Reason, reason), append(findings, fmt.Sprintf(format, args...))
	}
	if s.SkipsACLs {
		find(v1alpha1.ReasonACLsSkipped, "ZooKeeper ignores ACLs, so whoever reaches it can read and free every lock: remove skipACL=yes from its servers")
	}
	if s.tick > s.statedTick {
		find(v1alpha1.ReasonTickUnderstated, "ZooKeeper's tick seems to be %v, and a sidecar that counts on the stated %v promises leases for too long: "+
			"set externalZooKeeper.tickTime (--tick-time)", s.tick, s.statedTick)
	}
	allowed := max(s.leastValidity-electionTime, 0).Truncate(time.Second)
	if s.leaderSilence > allowed {
		find(v1alpha1.ReasonSlowElection, "ZooKeeper waits %v for a silent leader, so losing the leader's machine loses every lease: "+
			"lower syncLimit times tickTime to %v, or raise the session timeout", s.leaderSilence, allowed)
	}
	if s.oldVersion != "" {
		find(v1alpha1.ReasonOldVersion, "ZooKeeper %s may fail to restart once Curator has shared a lock (ZOOKEEPER-4846): run 3.8.5, 3.9.4 or later", s.oldVersion)
	}
	if s.silenceHidden {
		find(v1alpha1.ReasonSettingsHidden, "ZooKeeper does not show its syncLimit, and losing the leader's machine loses every lease "+
			"if syncLimit times tickTime is over %v: check that, or add conf to 4lw.commands.whitelist", allowed)
	}
	switch condition.Reason {
	case "":
		condition.Status = metav1.ConditionTrue
		find(v1alpha1.ReasonExamined, "the operator has found nothing unsafe in ZooKeeper's settings")
	case v1alpha1.ReasonSettingsHidden:
		condition.Status = metav1.ConditionUnknown
	}
	condition.Message = strings.Join(findings, ". ")
	return condition
}
