// Command etcdserver runs an etcd cluster with default settings until it is killed.
//
//	etcdserver DIR CLIENT_ADDR PEER_ADDR [CLIENT_ADDR PEER_ADDR]...
package main

import (
	"fmt"
	"log"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.etcd.io/etcd/server/v3/embed"
)

func main() {
	var members []*embed.Config
	var cluster []string
	for addrs := range slices.Chunk(os.Args[2:], 2) {
		member := embed.NewConfig()
		member.Name = fmt.Sprint("member-", len(members))
		member.Dir = filepath.Join(os.Args[1], member.Name)
		member.LogLevel = "error"
		client, peer := []url.URL{{Scheme: "http", Host: addrs[0]}}, []url.URL{{Scheme: "http", Host: addrs[1]}}
		member.ListenClientUrls, member.AdvertiseClientUrls = client, client
		member.ListenPeerUrls, member.AdvertisePeerUrls = peer, peer
		members, cluster = append(members, member), append(cluster, member.Name+"="+peer[0].String())
	}
	failed := make(chan error)
	for _, member := range members {
		member.InitialCluster = strings.Join(cluster, ",")
		go func() {
			server, err := embed.StartEtcd(member)
			if err == nil {
				err = <-server.Err()
			}
			failed <- err
		}()
	}
	log.Fatal(<-failed)
}
