-- Looks at about `budget` records, and drops those that no living token can match.
local function prune(budget)
  local page = call('HSCAN', RECORDS, header.cursor, 'COUNT', budget)
  local entries, spent = page[2], {}
  -- By the earlier clock, so that one that jumps ahead prunes nothing early.
  local deadline = math.min(now, caller.now) - header.leeway - PRUNE_SLACK
  local longest_life = max(header.token_life, header.session_life)
  local last_expired, last_issued = header.expired, header.issued

  for index = 1, #entries, 2 do
    local scope, text = entries[index], entries[index + 1]
    local expires, written = string.match(text, '^%d*,?(%d*),?(%d*)')
    expires, written = tonumber(expires) or 0, tonumber(written) or 0
    -- `unpack` takes fewer than 8,000 values.
    if expires < deadline and scope ~= ANCHOR and #spent < 4000 then
      local life = string.sub(scope, 1, 1) == 't' and header.token_life or longest_life
      if (written == 0 or written + life < deadline)
        and not string.find(text, '^%d*,%d*,%d*,%d*,%d*,%d*,%d') then -- It has a version.
        spent[#spent + 1] = scope
        last_expired, last_issued = max(last_expired, expires), max(last_issued, written)
      end
    end
  end

  set('cursor', page[1])
  set('expired', last_expired)
  set('issued', last_issued)
  if #spent > 0 then
    -- Scripts do not roll back, so the horizon moves before the records go.
    save()
    call('HDEL', RECORDS, unpack(spent))
  end
end
