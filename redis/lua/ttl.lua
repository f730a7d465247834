if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then
  return false
end
return redis.call('PTTL', KEYS[1])
