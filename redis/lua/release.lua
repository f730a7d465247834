-- Releases n locks. KEYS are the locks and then, unless left out, their queues;
-- ARGV the tokens and then the Locker's id. Returns the positions of the tokens
-- that didn't hold their lock.
local n = #ARGV - 1
local holders = redis.call('MGET', unpack(KEYS, 1, n)) -- false for a key of another type
local freed, missed = {}, {}
for i = 1, n do
  if holders[i] == ARGV[i] then
    freed[#freed + 1] = KEYS[i]
  else
    missed[#missed + 1] = i
  end
end
if #freed > 0 then
  redis.call('DEL', unpack(freed))
end

if #KEYS > n and redis.call('EXISTS', unpack(KEYS, n + 1)) > 0 then
  -- pcall, because the locks are free by now whatever is wrong with a queue.
  for i = 1, n do
    if holders[i] == ARGV[i] then
      pcall(hand_over, KEYS[i], KEYS[n + i])
    else
      pcall(leave, KEYS[n + i], ARGV[n + 1] .. ARGV[i])
    end
  end
end
return missed
