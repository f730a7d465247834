// Package faults tests package lock against broken networks, frozen processes and
// failing servers. It has only tests, which "make faults" runs.
//
//	TestAimedFaults  each network fault, aimed at each operation, on each backend
//	TestConformance  the conformance suite on Sentinel, Cluster and three etcd members
//	TestRandomRun    several processes under random faults, with the history checked
//	TestTopologies   the same check while servers are killed, promoted and resharded
//	TestSentinel     the same check across failovers
//	TestChecker...   the check fails on broken drivers
//	TestResources    memory stays bounded while the store is dead
//
// Flags go in ARGS, as in
//
//	make faults ARGS='-v -run TestRandomRun/etcd -seed 7'
//
// -v prints the counts. -seed, -trials and -acquisitions change a run. A seed fixes
// each process's choices and faults, but not how they interleave. A history that
// fails leaves porcupine's picture of it in the directory "failures".
//
// The soak runs only on request:
//
//	make faults ARGS='-v -run TestResources/Soak -soak 10m'
package faults
