-- Arguments: an instance, or empty text for a reader that does not register, and a position.
-- Result: a page of the log's entries after the applied position.
local instance, applied_term, applied_seq = ARGV[OWN], tonumber(ARGV[OWN + 1]), tonumber(ARGV[OWN + 2])
local PRUNE_INTERVAL, PRUNED_PER_RENEWAL = 250, 256

local function register()
  allow_when_full()
  local beat = spell(header.term, call('HINCRBY', REGISTRY, ANCHOR, 1))
  call('HSET', REGISTRY, instance, spell(applied_term, applied_seq) .. ' ' .. beat)
  -- By time, so that the work does not grow with the fleet.
  if math.abs(now - header.pruned_at) >= PRUNE_INTERVAL then
    set('pruned_at', now)
    prune(PRUNED_PER_RENEWAL)
  end
end

return run(function()
  if instance ~= '' then
    register()
  end
  if not precedes(applied_term, applied_seq, header.term, header.seq) then
    return {}
  end
  local from = spell(header.term, applied_term == header.term and applied_seq + 1 or 1)
  local first = call('XRANGE', LOG, from, '+', 'COUNT', 1)
  local first_seq = first[1] and tonumber(string.match(first[1][1], '%d+$'))
  if not first_seq or first_seq == header.seq then
    return first
  end
  return call('XRANGE', LOG, from, spell(header.term, first_seq + RENEWAL_PAGE))
end)
