-- The clock keeps fences rising when the counter is lost, as in a restart, and the
-- counter keeps them rising when the clock steps back by up to an hour.
if redis.pcall('GET', KEYS[1]) ~= ARGV[1] then
  return false
end
local time = redis.call('TIME')
local fence = math.max((redis.call('GET', KEYS[2]) or 0) + 1, time[1] * 1000000 + time[2])
redis.call('SET', KEYS[2], string.format('%.0f', fence), 'EX', '3600') -- tostring keeps 14 digits
return fence
