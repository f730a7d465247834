package schedule

// RunOnClock is Job.Run with a wall clock that a test can step.
var RunOnClock = Job.run
