-- Gives the token's lock at least ARGV[2] ms. It writes even when the lock has
-- longer, so that there is something for replicas to acknowledge.
if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then
  return false
end
local left = redis.call('PTTL', KEYS[1])
if left < 0 then
  redis.call('SET', KEYS[1], ARGV[1])
else
  -- PTTL rounds down, and a lease is never shortened.
  redis.call('PEXPIRE', KEYS[1], math.max(left + 1, tonumber(ARGV[2])))
end
return 1
