package testserver

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"sync"
	"testing"
	"time"
)

// The files that writeCertificate puts in a server's directory.
const caFile, certFile, keyFile = "ca.crt", "server.crt", "server.key"

type credentials struct{ ca, cert, key string } // PEM

// Every server has the same certificate, so nodes trust each other.
var serverCredentials = sync.OnceValues(func() (credentials, error) {
	ca, caKey, err := issue(&x509.Certificate{
		Subject:               pkix.Name{CommonName: "lock test authority"},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageCertSign,
	}, nil, nil)
	if err != nil {
		return credentials{}, err
	}
	cert, key, err := issue(&x509.Certificate{
		Subject:     pkix.Name{CommonName: "localhost"},
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.ParseIP(loopback)},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		// Replicas, and etcd's own gateway, present it as clients.
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}, ca, caKey)
	if err != nil {
		return credentials{}, err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	return credentials{
		ca:   encodePEM("CERTIFICATE", ca.Raw),
		cert: encodePEM("CERTIFICATE", cert.Raw),
		key:  encodePEM("PRIVATE KEY", keyDER),
	}, err
})

// issue makes a key and its certificate, self-signed if parent is nil.
func issue(template, parent *x509.Certificate, parentKey *ecdsa.PrivateKey) (*x509.Certificate, *ecdsa.PrivateKey, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, nil, err
	}
	if parent == nil {
		parent, parentKey = template, key
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return nil, nil, err
	}
	cert, err := x509.ParseCertificate(der)
	return cert, key, err
}

func encodePEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func (s *Server) writeCertificate(t testing.TB) {
	t.Helper()
	creds, err := serverCredentials()
	must(t, err)
	s.writeFile(t, certFile, creds.cert)
	s.writeFile(t, keyFile, creds.key)
	s.CAFile = s.writeFile(t, caFile, creds.ca)
	s.TLSConfig = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: loopback}
	s.TLSConfig.RootCAs.AppendCertsFromPEM([]byte(creds.ca))
}
