package driver

import (
	"os"
	"regexp"
	"strconv"
	"sync"
)

// maxHost keeps a label short enough for a Postgres application_name (63 bytes)
// with room for a driver's own words.
const maxHost = 40

// Label returns "@host:pid", which ends each token of this process. A driver
// whose store keeps no tokens attaches it to its locks in another way.
func Label() string { return label() }

var label = sync.OnceValue(func() string {
	host, _ := os.Hostname()
	host = regexp.MustCompile(`[^\w.-]`).ReplaceAllString(host, "_")
	return "@" + host[:min(len(host), maxHost)] + ":" + strconv.Itoa(os.Getpid())
})
