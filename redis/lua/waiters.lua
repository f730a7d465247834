-- Shared by the scripts that touch a lock's queue, which is one sorted set with
-- two members for each waiter. A waiter is its Locker's 16-byte id and its token.
--
--   waiter         scored by its place: 1, 2, 3...
--   "-" .. waiter  scored by minus the time, in ms, until which it counts as alive

local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function leave(queue, waiter)
  redis.call('ZREM', queue, waiter, '-' .. waiter)
end

-- Removes and returns the first live waiter, and how long it has to live.
local function pop(queue)
  while true do
    local waiter = redis.call('ZRANGEBYSCORE', queue, '1', '+inf', 'LIMIT', '0', '1')[1]
    if not waiter then
      return nil
    end
    local life = -(redis.call('ZSCORE', queue, '-' .. waiter) or 0) - now_ms()
    leave(queue, waiter)
    if life > 0 then
      return waiter, life
    end
  end
end

-- Keeps the lock for a waiter only while it counts as alive, so that dead waiters
-- all run out together. A live one claims its full TTL in queue.lua.
local function reserve(lock, waiter, life)
  local token = string.sub(waiter, 17)
  redis.call('SET', lock, token, 'PX', life)
  -- An ACL may deny channels, and then the waiter's heartbeat finds the lock.
  redis.pcall('PUBLISH', '__lock:wake:' .. string.sub(waiter, 1, 16), token)
end

local function hand_over(lock, queue)
  local waiter, life = pop(queue)
  if waiter then
    reserve(lock, waiter, life)
  end
end
