package testbed

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// ZooKeeperClassPath returns the Java class path of the ZooKeeper in the tool cache.
func ZooKeeperClassPath() (string, error) {
	jars, err := Tool("zookeeper")
	return filepath.Join(jars, "*"), err
}

func (z *ZooKeeper) configure() (err error) {
	for id := 1; id <= z.options.Nodes; id++ {
		s := &Server{id: id}
		if err := fillAddrs(&s.Addr, &s.quorumAddr, &s.electionAddr); err != nil {
			return err
		}
		if z.options.TLS {
			if s.SecureAddr, err = FreeAddr(); err != nil {
				return err
			}
		}
		z.Servers = append(z.Servers, s)
	}
	if z.options.TLS {
		if z.Certificates, err = WriteCertificates(z.dir); err != nil {
			return err
		}
	}
	if z.options.Partitionable {
		if err := z.startPeerProxies(); err != nil {
			return err
		}
	}
	java, err := z.javaCommand()
	if err != nil {
		return err
	}
	for _, s := range z.Servers {
		dir := filepath.Join(z.dir, strconv.Itoa(s.id))
		config := filepath.Join(dir, "zoo.cfg")
		s.DataDir = filepath.Join(dir, "version-2")
		s.Log = filepath.Join(dir, "log")
		s.Command = append(append([]string{}, java...), config)
		s.Ready = s.serves
		if err := errors.Join(
			os.Mkdir(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "myid"), []byte(strconv.Itoa(s.id)), 0o600),
			os.WriteFile(config, []byte(z.serverConfig(s, dir)), 0o600),
		); err != nil {
			return err
		}
	}
	return nil
}

func (z *ZooKeeper) javaCommand() ([]string, error) {
	java, err := Tool("bin/java")
	if err != nil {
		return nil, err
	}
	classPath, err := ZooKeeperClassPath()
	if err != nil {
		return nil, err
	}
	command := []string{
		java, "-cp", classPath, "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData",
		"-Djava.net.preferIPv4Stack=true", "-Dzookeeper.jmx.log4j.disable=true",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Dorg.slf4j.simpleLogger.showDateTime=true",
		"-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS",
	}
	if z.bundled != nil {
		command = append(command, z.bundled.javaFlags...)
	}
	if !z.options.FullJIT {
		command = append(command, "-XX:TieredStopAtLevel=1")
	}
	for _, property := range z.options.Properties {
		command = append(command, "-D"+property)
	}
	return append(command, "org.apache.zookeeper.server.quorum.QuorumPeerMain"), nil
}

func (z *ZooKeeper) serverConfig(s *Server, dir string) string {
	o := z.options
	var config strings.Builder
	set := func(key string, value any) { fmt.Fprintf(&config, "%s=%v\n", key, value) }
	if z.bundled != nil {
		config.WriteString(z.bundled.settings)
	} else {
		set("tickTime", o.Tick.Milliseconds())
		set("syncLimit", max(5, int(3*time.Second/o.Tick)))
		set("initLimit", max(10, int(5*time.Second/o.Tick)))
		set("minSessionTimeout", o.MinSession.Milliseconds())
		set("maxSessionTimeout", o.MaxSession.Milliseconds())
		// Elections retry at least once a second, instead of backing off to a minute.
		set("fastleader.maxNotificationInterval", 1000)
	}
	// Of two lines with one name, the later counts.
	set("dataDir", dir)
	set("clientPortAddress", "127.0.0.1")
	set("clientPort", port(s.Addr))
	set("quorumListenOnAllIPs", false)
	set("maxClientCnxns", 0)
	set("admin.enableServer", false)
	set("4lw.commands.whitelist", "*")
	if !o.Fsync {
		set("forceSync", "no")
	}
	if o.TLS {
		set("serverCnxnFactory", "org.apache.zookeeper.server.NettyServerCnxnFactory")
		set("secureClientPortAddress", "127.0.0.1")
		set("secureClientPort", port(s.SecureAddr))
		set("ssl.keyStore.location", z.Certificates.serverFile)
		set("ssl.trustStore.location", z.Certificates.CAFile)
		set("ssl.clientAuth", map[bool]string{false: "none", true: "need"}[o.MutualTLS])
	}
	if o.Nodes > 1 {
		for _, peer := range z.Servers {
			quorum, election := peer.quorumAddr, peer.electionAddr
			if l, ok := z.peers[[2]*Server{s, peer}]; ok {
				quorum, election = l.quorum.Addr(), l.election.Addr()
			}
			set(fmt.Sprintf("server.%d", peer.id), quorum+":"+port(election))
		}
	}
	return config.String() + strings.Join(o.Settings, "\n") + "\n"
}

func port(addr string) string {
	_, port, _ := net.SplitHostPort(addr)
	return port
}
