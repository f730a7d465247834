-- Replaces the record ARGV[1] with ARGV[2]. An empty record is an absent one.
if (redis.call('GET', KEYS[1]) or '') ~= ARGV[1] then
  return false
end
if ARGV[2] == '' then
  redis.call('DEL', KEYS[1])
else
  redis.call('SET', KEYS[1], ARGV[2])
end
return 1
