<?php
// Takes a Laravel lock named "mark" on the Redis at HOST PORT.

require 'Illuminate/autoload.php';

$redis = new Redis();
$redis->connect($argv[1], (int) $argv[2]);
$connection = new Illuminate\Redis\Connections\PhpRedisConnection($redis);

exit((new Illuminate\Cache\RedisLock($connection, 'mark', 600))->get() ? 0 : 1);
