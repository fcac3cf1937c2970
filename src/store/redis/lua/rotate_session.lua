-- Result: 'advanced', 'reused' or 'missing'.
local generation, next_generation, operation, grace, details = unpack(ARGV, 5)
local stored = redis.call('HGET', SESSIONS, field)
local session = stored and cjson.decode(stored)

-- A generation ahead of the record is authentic, so the record was rolled back.
if session and tonumber(generation) >= tonumber(session[GENERATION]) then
  session[GENERATION], session[REFRESHED_AT], session[EXPIRES_AT] = next_generation, now, expires_at
  session[OPERATION], session[DETAILS] = operation, details
  redis.call('HSET', SESSIONS, field, cjson.encode(session))
  outlive_session()
  return { ARGV[1], 'advanced' }
end

-- This removes nothing, but fails on a replica, whose answer could be out of date.
redis.call('HDEL', SESSIONS, '')
if not session then
  return { ARGV[1], 'missing' }
end
local in_grace = math.max(now - session[REFRESHED_AT], 0) < tonumber(grace)
local repeated = in_grace or session[OPERATION] == operation
return { ARGV[1], next_generation == session[GENERATION] and repeated and 'advanced' or 'reused' }
