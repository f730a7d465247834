package storeurl

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// parts is a URL whose password has been told apart from the rest, which is
// therefore safe to quote. net/url can't do that: it knows no list of hosts, and
// takes a password with a slash in it for a port and a path.
type parts struct {
	scheme string
	user   *url.Userinfo
	hosts  string // with commas
	path   string // still escaped, without its first slash
	query  url.Values

	// afterPassword names the parameters that follow a password parameter, and so
	// could be the rest of a password with an & in it.
	afterPassword []string
}

var (
	errEscape        = errors.New("a % must be followed by two hex digits: write % itself as %25")
	errAfterPassword = errors.New("it is not valid, and the reason could reveal the password: write & in a password as %26, and make that the last parameter")
)

// split's errors quote nothing.
func split(raw string) (*parts, error) {
	scheme, rest, ok := strings.Cut(strings.TrimSpace(raw), "://")
	if !ok {
		return nil, errScheme
	}
	p := &parts{scheme: strings.ToLower(scheme), query: url.Values{}}
	address, query, _ := strings.Cut(rest, "?")
	p.hosts, p.path, _ = strings.Cut(address, "/")
	if strings.Contains(rest, "#") || strings.Contains(p.path+query, "@") {
		return nil, errors.New("in a password or a parameter, write / as %2F, ? as %3F, # as %23 and @ as %40")
	}
	if _, err := url.PathUnescape(rest); err != nil {
		return nil, errEscape
	}
	if at := strings.LastIndex(p.hosts, "@"); at >= 0 {
		name, password, hasPassword := strings.Cut(p.hosts[:at], ":")
		if p.user = url.User(unescape(name)); hasPassword {
			p.user = url.UserPassword(unescape(name), unescape(password))
		}
		p.hosts = p.hosts[at+1:]
	}
	p.hosts = strings.ReplaceAll(p.hosts, ", ", ",")
	if strings.Contains(strings.ToLower(p.hosts+p.path), "password=") {
		return nil, errors.New("a ? must come before the parameters")
	}
	return p, cmp.Or(p.checkHosts(), p.splitQuery(query))
}

// unescape is for a piece of a text whose escapes have been checked.
func unescape(s string) string {
	s, _ = url.PathUnescape(s)
	return s
}

var hostPort = regexp.MustCompile(`^(\[[\w:.%-]+\]|[\pL\pN_.%-]*)(?::(\d+))?$`)

func (p *parts) checkHosts() error {
	for host := range strings.SplitSeq(p.hosts, ",") {
		match := hostPort.FindStringSubmatch(host)
		if match == nil {
			return errors.New("a host must be name, name:port or [IPv6]:port, with any user:password@ before it")
		}
		if port, err := strconv.ParseUint(cmp.Or(match[2], "1"), 10, 16); err != nil || port == 0 {
			return errors.New("a port is from 1 to 65535")
		}
	}
	return nil
}

func (p *parts) splitQuery(query string) error {
	pastPassword := false
	for pair := range strings.SplitSeq(query, "&") {
		if pair == "" {
			continue
		}
		key, value, ok := strings.Cut(pair, "=")
		if !ok || strings.Contains(strings.ToLower(value), "password=") {
			return errors.New("parameters must be name=value, joined by &: write & in a value as %26")
		}
		key = strings.ToLower(strings.TrimSpace(unescape(key)))
		if pastPassword {
			p.afterPassword = append(p.afterPassword, key)
		}
		pastPassword = pastPassword || strings.HasSuffix(key, "password")
		if !strings.HasPrefix(p.scheme, "postgres") { // where, as in libpq, a plus is a plus
			value = strings.ReplaceAll(value, "+", " ")
		}
		if p.query.Add(key, unescape(value)); key == "prefix" && len(p.query[key]) > 1 {
			return errors.New("it has two prefixes")
		}
	}
	return nil
}

// take removes a parameter that is ours, and not the client's.
func (p *parts) take(key string) (value string, ok bool) {
	value, ok = p.query.Get(key), p.query.Has(key)
	p.query.Del(key)
	return value, ok
}

func (p *parts) noneLeft() error {
	if strings.Trim(p.path, "/") != "" {
		return fmt.Errorf("%s:// takes no path: for a prefix, write ?prefix=", p.scheme)
	}
	if len(p.query) > 0 {
		return fmt.Errorf("unknown parameter %q", slices.Min(slices.Collect(maps.Keys(p.query))))
	}
	return nil
}

// addrs returns each host with its port. A missing host is not taken for
// localhost, where every server would get the lock.
func (p *parts) addrs(defaultPort string) ([]string, error) {
	var addrs []string
	for host := range strings.SplitSeq(p.hosts, ",") {
		match := hostPort.FindStringSubmatch(host)
		if match[1] == "" {
			return nil, errNoHost
		}
		addrs = append(addrs, net.JoinHostPort(unescape(strings.Trim(match[1], "[]")), cmp.Or(match[2], defaultPort)))
	}
	return addrs, nil
}
