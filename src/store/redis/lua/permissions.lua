-- Arguments: commands, each a JSON array. Result: the names of those that the user may not run.
local function is_allowed(command)
  if redis.acl_check_cmd then
    return redis.acl_check_cmd(unpack(command))
  end
  -- Redis 6.2 cannot be asked, so the command is run. Each is written to change nothing.
  local reply = redis.pcall(unpack(command))
  return not (type(reply) == 'table' and string.find(reply.err or '', 'user executing the script'))
end

local denied = {}
for index = 2, #ARGV do
  local command = cjson.decode(ARGV[index])
  if not is_allowed(command) then
    denied[#denied + 1] = command[1]
  end
end
return { ARGV[1], denied }
