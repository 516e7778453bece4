package ensemble

import (
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/version"
)

func TestConditionNamesTheGravestFindingAndTellsAll(t *testing.T) {
	for _, test := range []struct {
		change func(*Settings)
		want   string
		says   []string
	}{
		{func(*Settings) {}, "True Examined", nil},
		{func(s *Settings) { s.tick = 500 * time.Millisecond }, "True Examined", nil},
		{func(s *Settings) { s.leaderSilence, s.silenceHidden = 0, true }, "Unknown SettingsHidden", []string{"over 6s"}},
		{func(s *Settings) { s.leaderSilence = 10 * time.Second }, "False SlowElection", []string{"waits 10s", "to 6s"}},
		{func(s *Settings) { s.oldVersion, s.silenceHidden = "3.9.3", true }, "False OldVersion", []string{"3.9.3", "syncLimit"}},
		{func(s *Settings) { s.tick, s.SkipsACLs = 3*time.Second, true }, "False ACLsSkipped", []string{"skipACL", "seems to be 3s"}},
	} {
		settings := Settings{statedTick: 2 * time.Second, tick: 2 * time.Second, leaderSilence: 4 * time.Second, leastValidity: 10300 * time.Millisecond}
		test.change(&settings)
		got := settings.Condition()
		if string(got.Status)+" "+got.Reason != test.want {
			t.Errorf("%+v gives %+v, want %s", settings, got, test.want)
		}
		for _, text := range test.says {
			if !strings.Contains(got.Message, text) {
				t.Errorf("%q lacks %q", got.Message, text)
			}
		}
	}
}

func TestVersionsWithTheACLFault(t *testing.T) {
	for text, want := range map[string]bool{"3.7.2": true, "3.8.4": true, "3.8.5": false, "3.9.3": true, "3.9.4-7246445e, built on 2025-08-19": false, "3.10.0": false} {
		if got := hasACLFault(version.MustParseGeneric(text)); got != want {
			t.Errorf("%s: got %v", text, got)
		}
	}
}
