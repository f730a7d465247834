-- Takes the lock if it is this waiter's turn; otherwise keeps it in the queue.
local lock, queue = KEYS[1], KEYS[2]
local token, ttl, waiter = ARGV[1], ARGV[2], ARGV[3] .. ARGV[1]
local waiter_life = 3000

local holder = redis.pcall('GET', lock) -- a key of another type is just a holder
if not holder then
  local first, life = pop(queue)
  if first and first ~= waiter then
    reserve(lock, first, life)
  else
    holder = token
  end
end
if holder == token then
  redis.call('SET', lock, token, 'PX', ttl)
  return 1
end

if redis.call('ZADD', queue, -(now_ms() + waiter_life), '-' .. waiter) == 1 then
  local last = redis.call('ZRANGE', queue, '-1', '-1', 'WITHSCORES')[2]
  redis.call('ZADD', queue, math.max(tonumber(last), 0) + 1, waiter)
end
redis.call('PEXPIRE', queue, waiter_life)
return false
