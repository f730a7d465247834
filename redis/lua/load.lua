-- A script, because a client may answer a plain GET from a replica or a cache.
return redis.call('GET', KEYS[1])
