// Command flood asks a sidecar for too much of one thing, from inside its pod, and prints how that went as JSON.
//
//	flood [flags] KIND COUNT
//
// The kinds use the locks keys (a keyed mutex), pools (a keyed semaphore of 1,000), paused (a
// semaphore of 0) and again (a keyed reentrant mutex). Plain leases are left held when it exits.
package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
)

var (
	sidecar = flag.String("sidecar", "127.0.0.1:7070", "the sidecar's address")
	spread  = flag.Int64("spread", 0, "if set, leases takes turns at that many locks: keys-0, keys-1 and so on")
	wait    = flag.Duration("wait", 8*time.Second, "how long after the first request timeouts has them all give up")
	stay    = flag.Duration("stay", 2*time.Second, "how long to keep the connections open after the last request")
)

// heldKey is the key of the lock again that this process holds throughout.
var heldKey = uuid.NewString()

// deadline is when all the waiters of the kind timeouts give up.
var deadline = sync.OnceValue(func() time.Time { return time.Now().Add(*wait) })

// longText is the longest key or label, in the bytes that grow most when they are escaped.
func longText() string { return uuid.NewString() + strings.Repeat("\x01", 220) }

func post(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nUser-Agent: flood\r\nAccept: */*\r\nContent-Type: application/x-www-form-urlencoded\r\nContent-Length: %d\r\n\r\n%s",
		path, len(body), body)
}

func get(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n" }

func acquire(lock, options string) string { return post("/v1/locks/"+lock+"/acquire", options) }

// kind makes requests. Unless they are answered at once, each keeps a connection of its own, from which no more than a status line is read.
type kind struct {
	answered bool
	request  func() string
}

func kinds(lease string) map[string]kind {
	var leases atomic.Int64
	var headers strings.Builder
	for i := range 9000 {
		fmt.Fprintf(&headers, "h%x:\r\n", i)
	}
	labels := func() string {
		return "&owner=" + url.QueryEscape(longText()) + "&container=" + url.QueryEscape(longText())
	}
	return map[string]kind{
		"leases": {true, func() string {
			lock := "keys"
			if *spread > 0 {
				lock += fmt.Sprint("-", leases.Add(1)%*spread)
			}
			return acquire(lock, "key="+uuid.NewString())
		}},
		"long-keys": {true, func() string { return acquire("keys", "key="+url.QueryEscape(longText())+labels()) }},
		"labels":    {true, func() string { return acquire("again", "key="+heldKey+"&reenter="+lease+labels()) }},
		"permits":   {true, func() string { return acquire("pools", "permits=1000&key="+uuid.NewString()) }},
		"reentries": {true, func() string { return acquire("again", "key="+heldKey+"&reenter="+lease) }},
		"multi-locks": {true, func() string {
			var locks []string
			for range 32 {
				locks = append(locks, fmt.Sprintf(`{"name":"keys","key":%q}`, uuid.NewString()))
			}
			return post("/v1/acquire", `{"locks":[`+strings.Join(locks, ",")+`]}`)
		}},
		"holds":   {false, func() string { return acquire("keys", "hold=true&key="+uuid.NewString()) }},
		"waiters": {false, func() string { return acquire("paused", "") }},
		"timeouts": {false, func() string {
			return acquire("paused", fmt.Sprint("wait=", max(time.Until(deadline()), 0).Milliseconds(), "ms"))
		}},
		"watches":      {false, func() string { return get("/v1/leases/" + lease + "/watch") }},
		"silence":      {false, func() string { return "" }},
		"headers":      {false, func() string { return strings.Replace(acquire("paused", ""), "Accept:", headers.String()+"Accept:", 1) }},
		"unread-lists": {false, func() string { return get("/v1/leases") }},
	}
}

// outcome counts the requests by their status. Those with none are "open" at the end, or were "closed" by the sidecar.
type outcome struct {
	mu     sync.Mutex
	Counts map[string]int `json:"counts"`
	// Refusals counts the problems by their detail.
	Refusals map[string]int `json:"refusals"`
	// Late counts the 409s that came over 250 ms after the deadline, and Latest is how long after it the last did.
	Late   int    `json:"late"`
	Latest string `json:"latest,omitempty"`
	// Renewals counts the calls that a holder made meanwhile, each on a new connection. All must succeed.
	Renewals       int    `json:"renewals"`
	SlowestRenewal string `json:"slowestRenewal"`
}

// note reads an answer's head, and its body too if that is a refusal or whole is set. It reports whether the connection is of further use:
// for the next request if whole is set, and otherwise to leave the body unread on.
func (o *outcome) note(answers *bufio.Reader, whole bool) bool {
	response, err := http.ReadResponse(answers, nil) //nolint:bodyclose // The connection is closed.
	status, problem := "closed", struct{ Detail string }{}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		status = "open"
	} else if err == nil {
		status = strconv.Itoa(response.StatusCode)
	}
	if status == "429" || status == "503" || err == nil && whole {
		body, _ := io.ReadAll(response.Body)
		_ = json.Unmarshal(body, &problem) // A lease has no detail.
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if response != nil && response.StatusCode == http.StatusConflict {
		o.Latest = time.Since(deadline()).Round(time.Millisecond).String()
		if time.Since(deadline()) > 250*time.Millisecond {
			o.Late++
		}
	}
	if o.Counts[status]++; problem.Detail != "" {
		o.Refusals[problem.Detail]++
	}
	return err == nil && (!response.Close || !whole && status == "200")
}

func dial() net.Conn {
	conn, err := net.Dial("tcp", *sidecar)
	if err != nil {
		log.Fatal(err)
	}
	return conn
}

func (o *outcome) ask(request func() string, count int) {
	const callers = 64
	var calling sync.WaitGroup
	for caller := range callers {
		calling.Go(func() {
			for i := caller; i < count; {
				conn := dial()
				for answers, usable := bufio.NewReader(conn), true; usable && i < count; i += callers {
					_, _ = io.WriteString(conn, request()) // The answer tells.
					usable = o.note(answers, true)
				}
				_ = conn.Close()
			}
		})
	}
	calling.Wait()
}

func (o *outcome) occupy(request func() string, count int) {
	// The machine has room for only so many connections, even while they wait to be accepted.
	open := make(chan struct{}, 12_000)
	ending := make(chan struct{})
	var connections sync.WaitGroup
	for i := range count {
		if flag.Arg(0) == "timeouts" && i%4 == 0 {
			// A wait counts from when the sidecar reads the request, so none may lie in the kernel's queue.
			time.Sleep(time.Millisecond)
		}
		open <- struct{}{}
		conn := dial()
		connections.Go(func() {
			defer func() { _ = conn.Close(); <-open }()
			over := make(chan struct{})
			defer close(over)
			go func() {
				select {
				case <-ending:
					_ = conn.SetDeadline(time.Now())
				case <-over:
				}
			}()
			_, _ = io.WriteString(conn, request()) // The answer tells.
			if o.note(bufio.NewReaderSize(conn, 256), false) {
				<-ending
			}
		})
	}
	if flag.Arg(0) == "timeouts" {
		time.Sleep(time.Until(deadline()))
	}
	time.Sleep(*stay)
	close(ending)
	connections.Wait()
}

// call is what a holder does while the flood goes on.
func call(path string) (id string) {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: time.Minute}
	response, err := client.Post("http://"+*sidecar+path, "", nil)
	if err != nil {
		log.Fatal(err)
	}
	body, err := io.ReadAll(response.Body)
	if err := errors.Join(err, response.Body.Close()); err != nil || response.StatusCode >= http.StatusMultipleChoices {
		log.Fatalf("%s: %s %s %v", path, response.Status, body, err)
	}
	var lease struct{ ID string }
	_ = json.Unmarshal(body, &lease) // A release has no body.
	return lease.ID
}

func main() {
	flag.Parse()
	count, err := strconv.Atoi(flag.Arg(1))
	if _, known := kinds("")[flag.Arg(0)]; err != nil || !known {
		log.Fatal("usage: flood [flags] KIND COUNT")
	}
	lease := call("/v1/locks/again/acquire?key=" + heldKey)
	o, k := &outcome{Counts: map[string]int{}, Refusals: map[string]int{}}, kinds(lease)[flag.Arg(0)]
	done := make(chan struct{})
	go func() {
		defer close(done)
		if k.answered {
			o.ask(k.request, count)
		} else {
			o.occupy(k.request, count)
		}
	}()
	var slowest time.Duration
	for flooding := true; flooding; o.Renewals++ {
		select {
		case <-done:
			flooding = false
		case <-time.After(250 * time.Millisecond):
		}
		began := time.Now()
		call("/v1/leases/" + lease + "/renew")
		slowest = max(slowest, time.Since(began))
	}
	call("/v1/leases/" + lease + "/release")
	o.SlowestRenewal = slowest.Round(time.Millisecond).String()
	if err := json.NewEncoder(os.Stdout).Encode(o); err != nil {
		log.Fatal(err)
	}
}
