package testbed

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Certificates names the PEM files of a throwaway authority and of a client that it vouches for.
type Certificates struct {
	CAFile, CertFile, KeyFile string

	serverFile string // the key and certificate of localhost and 127.0.0.1
}

// WriteCertificates makes a new authority, a server and a client, and writes them into dir.
func WriteCertificates(dir string) (Certificates, error) {
	ca, err := issue("authority", nil)
	if err != nil {
		return Certificates{}, err
	}
	server, err := issue("server", ca)
	if err != nil {
		return Certificates{}, err
	}
	client, err := issue("client", ca)
	if err != nil {
		return Certificates{}, err
	}
	files := Certificates{
		CAFile:     filepath.Join(dir, "ca.pem"),
		CertFile:   filepath.Join(dir, "client.pem"),
		KeyFile:    filepath.Join(dir, "client-key.pem"),
		serverFile: filepath.Join(dir, "server.pem"),
	}
	return files, errors.Join(
		os.WriteFile(files.CAFile, ca.certPEM, 0o600),
		os.WriteFile(files.CertFile, client.certPEM, 0o600),
		os.WriteFile(files.KeyFile, client.keyPEM, 0o600),
		os.WriteFile(files.serverFile, append(server.keyPEM, server.certPEM...), 0o600),
	)
}

type identity struct {
	template        *x509.Certificate
	key             *ecdsa.PrivateKey
	certPEM, keyPEM []byte
}

// issue makes an identity signed by ca, or an authority if ca is nil.
func issue(name string, ca *identity) (*identity, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	id := &identity{key: key, template: &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().AddDate(1, 0, 0),
		DNSNames:              []string{"localhost"},
		IPAddresses:           []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA:                  ca == nil,
		BasicConstraintsValid: true,
	}}
	if ca == nil {
		ca = id
	}
	certDER, err := x509.CreateCertificate(rand.Reader, id.template, ca.template, key.Public(), ca.key)
	if err != nil {
		return nil, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	id.certPEM = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	id.keyPEM = pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER})
	return id, nil
}
