// Package testserver starts real Redis, etcd and PostgreSQL servers for tests.
//
// A package that uses it calls [Main] from its TestMain:
//
//	func TestMain(m *testing.M) { testserver.Main(m) }
//
// # Servers
//
// [Redis], [Etcd] and [Postgres] start a private server that stops with the
// test, and take the options [Args], [Password] and [TLS]. [SharedRedis],
// [SharedEtcd] and [SharedPostgres] return one server for the whole test binary.
//
// [RedisReplica], [RedisSentinel], [RedisCluster], [RedisClusterNode],
// [EtcdCluster], [PostgresStandby] and [PgBouncer] build topologies. Every private
// node is a [Server] that can be killed, started again, paused and resumed.
//
// [PHP] and [Etcdctl] run other people's clients against them.
//
// # Where they run
//
// LOCK_TEST_SERVERS chooses, and a server that then can't start fails the test:
//
//	official  containers: Docker's official images for Redis and PostgreSQL,
//	          and the Debian image for the programs that have none
//	debian    containers of the Debian image, built by scripts/image.sh
//	local     processes on this machine
//
// "make test" prepares the first that is possible. With the variable unset,
// nothing is downloaded or installed: a server runs from its official image if
// Docker has it, else as a local process, else its test is skipped.
//
// Containers use the host's network, so servers listen on 127.0.0.1 with no
// proxy in between, and a command line means the same in every mode.
//
// Three more variables serve scripts:
//
//	LOCK_TEST_IMAGE  the Debian image (lock-test:bookworm)
//	LOCK_TEST_REDIS  the Redis program (redis-server)
//	LOCK_TEST_DIR    where servers keep their files (the temporary directory)
//
// Nothing outlives the test binary, even if it panics, times out or is killed.
package testserver
