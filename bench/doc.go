// Package bench measures this library beside its peers, on the same servers in the
// same run. "make bench" prints the tables of docs/performance.md, which also
// describes the method.
package bench
