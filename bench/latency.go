package main

import (
	"io"
	"net"
	"time"
)

// reach returns the address at which clients find a server: its own, or that of a relay that adds the run's latency.
func (r *rig) reach(server string) string {
	if r.latency == 0 {
		return server
	}
	r.relaysMu.Lock()
	defer r.relaysMu.Unlock()
	if r.relays[server] == "" {
		// It lasts as long as the process.
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			panic(err)
		}
		r.relays[server] = listener.Addr().String()
		go func() {
			for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
				go relay(client, server, r.latency)
			}
		}()
	}
	return r.relays[server]
}

// relay holds back what the server says. Each part waits by itself, so requests in flight overlap as on a long wire.
func relay(client net.Conn, address string, latency time.Duration) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client) // Either end's failure ends the connection.
	}()
	type part struct {
		data []byte
		due  time.Time
	}
	onTheWire := make(chan part, 4096)
	go func() {
		defer close(onTheWire)
		for buffer := make([]byte, 64<<10); ; {
			n, err := server.Read(buffer)
			if err != nil {
				return
			}
			onTheWire <- part{append([]byte(nil), buffer[:n]...), time.Now().Add(latency)}
		}
	}()
	for p := range onTheWire {
		if sleep(max(time.Until(p.due), 0)) == nil {
			_, _ = client.Write(p.data)
		}
	}
}
