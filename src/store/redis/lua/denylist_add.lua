-- Keys: the entries. Arguments: their life, the channel, and the length of the keys' prefix.
local life, channel, prefix_length = unpack(ARGV, 2)
for _, key in ipairs(KEYS) do
  -- -1 is an entry that never expires.
  local left = redis.call('PTTL', key)
  if left == -2 then
    redis.call('SET', key, 1, 'PX', life)
  elseif left >= 0 and left < tonumber(life) then
    redis.call('PEXPIRE', key, life)
  end
  redis.call('PUBLISH', channel, string.sub(key, prefix_length + 1))
end
return { ARGV[1] }
