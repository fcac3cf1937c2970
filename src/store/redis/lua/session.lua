-- The prelude of the scripts on one subject's sessions. A session is a JSON array of texts, since
-- cjson rounds numbers to 14 digits. Times come from the caller's clock.

local SESSIONS, field, now, expires_at = KEYS[1], ARGV[2], ARGV[3], ARGV[4]
local GENERATION, REFRESHED_AT, EXPIRES_AT, ORDER, OPERATION, LABEL, DETAILS = 1, 2, 3, 4, 5, 6, 7

-- The hash lasts as long as its longest session. The TTL is relative, since clocks may differ.
local function outlive_session()
  local life = math.max(expires_at - now, 0) + PRUNE_SLACK
  if redis.call('PTTL', SESSIONS) < life then
    redis.call('PEXPIRE', SESSIONS, string.format('%.0f', life))
  end
end
