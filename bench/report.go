package main

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// table renders Markdown, or nothing if there are no rows.
func table(title string, header []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	text := fmt.Sprintf("\n### %s\n\n| %s |\n|%s\n", title, strings.Join(header, " | "), strings.Repeat("---|", len(header)))
	var body strings.Builder
	for _, cells := range rows {
		fmt.Fprintf(&body, "| %s |\n", strings.Join(cells, " | "))
	}
	return text + body.String()
}

func rateTable(rows []row, peers []peer, distant bool) string {
	header := []string{"shape (pods × callers)"}
	for _, p := range peers {
		header = append(header, p.title)
	}
	var lines [][]string
	note := ""
	for _, r := range rows {
		line, fastest := []string{r.label()}, 0.0
		for _, p := range peers {
			c, ran := r.cells[p.name]
			switch {
			case !ran:
				line = append(line, "")
			case p.mutexOnly && !r.isMutex():
				line, note = append(line, fmt.Sprintf("%.0f\\*", c.rate)), "\n\\* With its mutex, as it has no such lock.\n"
			default:
				line = append(line, fmt.Sprintf("%.0f", c.rate))
			}
			if p.consistent {
				fastest = max(fastest, c.rate)
			}
		}
		ours, target := r.cells[zklease.name].rate, r.target
		if distant {
			target = cmp.Or(r.distantTarget, target)
		}
		lines = append(lines, append(line, atLeast(ours, fastest, target), atLeast(ours, r.cells[redsyncPeer.name].rate, r.redsyncTarget)))
	}
	return table("Grants a second", append(header, "zklease ÷ fastest consistent peer", "zklease ÷ redsync"), lines) + note
}

func feltTable(rows []row, peers []peer) string {
	var lines [][]string
	for _, r := range rows {
		ours, least, quickest := r.cells[zklease.name].felt, time.Duration(0), ""
		for _, p := range peers {
			if felt := r.cells[p.name].felt; p.consistent && felt > 0 && (least == 0 || felt < least) {
				least, quickest = felt, p.title
			}
		}
		if ours == 0 || least == 0 {
			continue
		}
		ratio := float64(ours) / float64(least)
		verdict := fmt.Sprintf("%.2f×", ratio)
		if r.feltTarget > 0 {
			verdict = judged(verdict, fmt.Sprintf("%g×", r.feltTarget), ratio <= r.feltTarget)
		}
		lines = append(lines, []string{r.name, milliseconds(ours), milliseconds(least) + ", " + quickest, verdict})
	}
	return table("Time in acquire and release", []string{"shape", "zklease", "quickest consistent peer", "zklease ÷ that"}, lines)
}

func redisTable(rows []row) string {
	var lines [][]string
	for _, r := range rows {
		ours, ran := r.cells[onRedis.name]
		if !ran {
			continue
		}
		wait := ""
		if theirs := r.cells[redsyncPeer.name].longest; r.isContended() && theirs > 0 {
			ratio := float64(ours.longest) / float64(theirs)
			wait = judged(fmt.Sprintf("%.3f×", ratio), "0.1×", ratio <= 0.1)
		}
		lines = append(lines, []string{r.label(), atLeast(ours.rate, r.cells[zklease.name].rate, r.redisTarget), wait})
	}
	return table("zklease on Redis", []string{"shape", "rate ÷ that on ZooKeeper", "longest wait ÷ redsync's"}, lines)
}

func detailTable(rows []row, peers []peer) string {
	var lines [][]string
	for _, r := range rows {
		for _, p := range peers {
			c, ran := r.cells[p.name]
			if !ran {
				continue
			}
			writes := ""
			if p.zooKeeper {
				writes = fmt.Sprintf("%.3f", c.writes)
			}
			share := fmt.Sprintf("%.0f%%", 100*c.leastShare)
			if p.name == zklease.name {
				share = judged(share, "80%", c.leastShare >= 0.8)
			}
			lines = append(lines, []string{
				r.name, p.title, fmt.Sprintf("%.0f", c.rate), milliseconds(c.p50), milliseconds(c.p99), milliseconds(c.longest),
				share, writes,
			})
		}
	}
	return table("Waits and fairness", []string{
		"shape", "peer", "grants a second", "p50 wait", "p99 wait", "longest wait", "least-served caller, of an equal share", "ZooKeeper writes a grant",
	}, lines)
}

func costTable(figures []figure) string {
	var lines [][]string
	for _, f := range figures {
		lines = append(lines, []string{f.what, f.value})
	}
	return table("Costs", []string{"cost", "measured"}, lines)
}

// atLeast shows a ratio against its target, if it has one. It is empty unless both sides ran.
func atLeast(ours, theirs, target float64) string {
	if ours == 0 || theirs == 0 {
		return ""
	}
	text := fmt.Sprintf("%.2f×", ours/theirs)
	if target == 0 {
		return text
	}
	return judged(text, fmt.Sprintf("%g×", target), ours/theirs >= target)
}

func judged(value, target string, met bool) string {
	if met {
		return fmt.Sprintf("%s (target %s)", value, target)
	}
	return fmt.Sprintf("**%s (misses %s)**", value, target)
}

func milliseconds(d time.Duration) string {
	if d >= 10*time.Millisecond {
		return fmt.Sprintf("%.0f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
}
