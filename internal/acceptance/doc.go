// Package acceptance has the tests that every server backend must pass beyond the
// conformance suite: those that need several processes, signals, or large numbers.
package acceptance
