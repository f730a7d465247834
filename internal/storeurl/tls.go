package storeurl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
)

// takeTLS reads the files that the parameters cacert, cert and key name. Any of
// them turns TLS on. It returns nil if TLS is off.
func (p *parts) takeTLS(on bool) (*tls.Config, error) {
	ca, hasCA := p.take("cacert")
	cert, hasCert := p.take("cert")
	key, hasKey := p.take("key")
	if !on && !hasCA && !hasCert && !hasKey {
		return nil, nil
	}
	config := new(tls.Config)
	if hasCA {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("cacert: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("cacert: %q has no PEM certificate", ca)
		}
	}
	if hasCert || hasKey {
		pair, err := tls.LoadX509KeyPair(cert, cmp.Or(key, cert))
		if err != nil {
			return nil, fmt.Errorf("cert and key: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
