// Command bench times zklease beside its peers, in one run on one machine, and prints Markdown.
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"time"
)

type options struct {
	shapes       []shape
	peers        []peer
	costs        []cost
	rounds       int
	window, warm time.Duration
	// latency is added to each round trip between a client and its server.
	latency time.Duration
	// chart is a file and profile a directory. Either may be empty.
	chart, profile string
}

func main() {
	log.SetFlags(log.Ltime)
	o, err := parseFlags()
	if err == nil {
		err = run(o)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options, err error) {
	shapeNames := flag.String("shapes", "", "some of "+names(shapes))
	peerNames := flag.String("peers", names(peers), "some of "+names(slices.Concat(peers, clients)))
	costNames := flag.String("costs", "", "some of "+names(costs))
	seconds := flag.Float64("seconds", 1, "how long a cell is timed in each round")
	warm := flag.Float64("warm", 12, "seconds of untimed load for each peer that uses a JVM; the others get a sixth")
	flag.IntVar(&o.rounds, "rounds", 3, "how often each cell is timed")
	flag.DurationVar(&o.latency, "latency", 0, "add this to every round trip to a server, such as 2ms for another zone")
	flag.StringVar(&o.chart, "chart", "", "write a chart to this SVG file")
	flag.StringVar(&o.profile, "profile", "", "write each sidecar's CPU and allocation profiles to this directory")
	flag.Usage = func() {
		fmt.Fprintln(os.Stderr, "Lists are comma-separated, or all. With neither -shapes nor -costs, all of both run.")
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 || o.rounds < 1 || *seconds <= 0 || o.latency < 0 {
		return o, errors.New("give only flags, with -rounds and -seconds above zero: see -h")
	}
	if *shapeNames == "" && *costNames == "" {
		*shapeNames, *costNames = "all", "all"
	}
	o.window, o.warm = time.Duration(*seconds*float64(time.Second)), time.Duration(*warm*float64(time.Second))
	var errs [3]error
	o.shapes, errs[0] = choose(shapes, *shapeNames)
	o.peers, errs[1] = choose(slices.Concat(peers, clients), *peerNames)
	o.costs, errs[2] = choose(costs, *costNames)
	return o, errors.Join(errs[:]...)
}

func names[T fmt.Stringer](items []T) string {
	var all []string
	for _, item := range items {
		all = append(all, item.String())
	}
	return strings.Join(all, ",")
}

// choose returns the items that a list names, in their own order.
func choose[T fmt.Stringer](items []T, list string) ([]T, error) {
	if list == "all" {
		return items, nil
	}
	wanted := strings.Fields(strings.ReplaceAll(list, ",", " "))
	for _, name := range wanted {
		if !slices.ContainsFunc(items, func(item T) bool { return item.String() == name }) {
			return nil, fmt.Errorf("%q is not one of %s", name, names(items))
		}
	}
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !slices.Contains(wanted, item.String()) }), nil
}

func run(o options) (err error) {
	began := time.Now()
	r, err := startRig(o)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, r.stop()) }()

	fmt.Printf("%s. Medians of %d interleaved rounds of %v, with %v added to each round trip.\n", machine(), o.rounds, o.window, o.latency)
	if len(o.shapes) > 0 {
		rows, err := r.compare(o.shapes, o.peers)
		if err != nil {
			return err
		}
		fmt.Print(rateTable(rows, o.peers, o.latency > 0), feltTable(rows, o.peers), redisTable(rows), detailTable(rows, o.peers))
		if o.chart != "" {
			if err := os.WriteFile(o.chart, []byte(chart(rows, o.peers)), 0o644); err != nil {
				return err
			}
		}
	}
	var figures []figure
	for _, c := range o.costs {
		log.Print("cost ", c)
		measured, costErr := c.measure(r)
		if costErr != nil {
			// The others are still worth having.
			err = errors.Join(err, fmt.Errorf("cost %s: %w", c, costErr))
			continue
		}
		figures = append(figures, measured...)
	}
	fmt.Print(costTable(figures))
	log.Print("took ", time.Since(began).Round(time.Second))
	return err
}
