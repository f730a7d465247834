module github.com/lock/lock/examples/schedulers

go 1.26.0

require (
	github.com/go-co-op/gocron/v2 v2.23.2
	github.com/robfig/cron/v3 v3.0.1
	github.com/lock/lock v0.0.0
)

require (
	github.com/adhocore/gronx v1.20.4 // indirect
	github.com/google/uuid v1.6.0 // indirect
	github.com/jonboulle/clockwork v0.5.0 // indirect
)

replace github.com/lock/lock => ../..
