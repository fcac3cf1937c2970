-- Result: each key's PTTL, which is -2 for no key and -1 for one that never expires.
local lives = {}
for index, key in ipairs(KEYS) do
  lives[index] = redis.call('PTTL', key)
end
return { ARGV[1], lives }
