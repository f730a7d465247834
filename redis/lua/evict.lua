local token = redis.pcall('GETRANGE', KEYS[1], '0', '255')
if redis.call('DEL', KEYS[1]) == 1 then
  if type(token) == 'string' then
    redis.pcall('PUBLISH', '__lock:evicted', token)
  end
  hand_over(KEYS[1], KEYS[2])
end
return 1
