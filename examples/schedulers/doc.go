// Package schedulers shows a [schedule.Job] fired by a scheduler that a program
// already has: robfig/cron in robfig.go, and gocron in gocron.go. Copy the one you
// need. It is a module of its own so that the library depends on neither.
package schedulers
