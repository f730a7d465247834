local left = redis.call('PTTL', KEYS[1])
if left == -2 then
  return false
end
local label = redis.pcall('GETRANGE', KEYS[1], '0', '255')
if type(label) ~= 'string' then
  label = 'a key that is not a string'
end
return { left, label }
