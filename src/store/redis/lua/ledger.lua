-- The prelude of every script on the header, records, log and registry. It does what
-- store/memory/ledger.rs does. The names in capitals are defined by scripts.rs.

local HEADER, RECORDS, LOG, REGISTRY, OPERATIONS = unpack(KEYS)
-- Redis deletes an empty hash, so each has this member for good: a missing key was lost.
local ANCHOR = '#'
-- Where a script's own arguments start.
local OWN = 13

local call, max, tonumber = redis.call, math.max, tonumber

local caller = {
  store = ARGV[2], first_term = tonumber(ARGV[3]), term = tonumber(ARGV[4]), seq = tonumber(ARGV[5]),
  timed = tonumber(ARGV[6]), now = tonumber(ARGV[7]), new_store = ARGV[8],
}
local has_seen = caller.store ~= ''

local FIELDS = {
  'format', 'store', 'server', 'phase', 'ends', 'everyone', 'revoked_keys', 'cursor',
  'first_term', 'created', 'adopted', 'term', 'seq', 'expired', 'issued', 'token_life',
  'session_life', 'leeway', 'foreign', 'operations_term', 'operations_seq', 'pruned_at',
}
local TEXT_FIELDS = 8
local RETENTION = { 'token_life', 'session_life', 'leeway', 'foreign' }

local header, unsaved, now = {}, {}, nil

-- Lua's own conversion writes large numbers with an exponent.
local function digits(number)
  return string.format('%.0f', number)
end

local function spell(term, seq)
  return string.format('%.0f-%.0f', term, seq)
end

local function precedes(term, seq, other_term, other_seq)
  return term < other_term or (term == other_term and seq < other_seq)
end

local function next_second()
  return (math.floor(now / 1000) + 1) * 1000
end

local function set(field, value)
  if header[field] ~= value then
    header[field] = value
    unsaved[#unsaved + 1] = field
    unsaved[#unsaved + 1] = value
  end
end

local function save()
  if #unsaved > 0 then
    call('HSET', HEADER, unpack(unsaved))
    unsaved = {}
  end
end

-- A full Redis refuses a script only if its first write can grow. After this one, the few bytes
-- of bookkeeping go through, so leases and pruning go on.
local function allow_when_full()
  call('HDEL', HEADER, '')
end

local function forget_operations()
  set('operations_term', header.term)
  set('operations_seq', header.seq)
  save()
  call('UNLINK', OPERATIONS)
  call('HSET', OPERATIONS, ANCHOR, '')
end

local function open_term(known_term, server, phase)
  -- The log goes first and comes back last, so a script that fails halfway is started over.
  call('UNLINK', LOG)
  set('term', max(now, known_term + 1))
  set('seq', 0)
  set('server', server)
  set('phase', phase)
  forget_operations()
  call('HSET', REGISTRY, ANCHOR, 0)
  call('XADD', LOG, spell(header.term, 0), ANCHOR, '')
end

local function create_store(server)
  local last = call('XREVRANGE', LOG, '+', '-', 'COUNT', 1)[1]
  local logged_term = last and tonumber(string.match(last[1], '^%d+')) or 0
  local known_term = max(header.term or 0, caller.term, logged_term)
  call('UNLINK', HEADER, RECORDS, REGISTRY)

  header = {}
  for index, field in ipairs(FIELDS) do
    set(field, index <= TEXT_FIELDS and '' or 0)
  end
  set('format', FORMAT)
  set('store', caller.new_store)
  set('revoked_keys', '[]')
  set('cursor', '0')
  set('created', next_second())
  set('first_term', max(now, known_term + 1))
  -- A caller that has seen nothing cannot know whether a lost store gave out leases.
  open_term(known_term, server, has_seen and 'hold' or 'young')
  call('HSET', RECORDS, ANCHOR, '')
end

local function begin_term(server)
  local ends = {}
  for position in string.gmatch(header.ends, '%S+') do
    ends[#ends + 1] = position
  end
  ends[#ends + 1] = spell(header.term, header.seq)
  set('ends', table.concat(ends, ' ', max(1, #ends - ENDS_KEPT + 1)))
  open_term(max(header.term, caller.term), server, 'hold')
end

local function all_reported()
  local members = call('HGETALL', REGISTRY)
  for index = 1, #members, 2 do
    local applied_term = tonumber(string.match(members[index + 1], '^%d+'))
    if members[index] ~= ANCHOR and applied_term ~= header.term then
      return false
    end
  end
  return true
end

-- Holds the store against what the caller has seen. Returns an error, if there is one.
local function settle(server)
  local values = call('HMGET', HEADER, unpack(FIELDS))
  for index = 1, #FIELDS do
    header[FIELDS[index]] = index <= TEXT_FIELDS and values[index] or tonumber(values[index])
  end
  if header.format and header.format ~= FORMAT then
    return 'STOREFORMAT the store has format ' .. header.format .. ', and this release reads only '
      .. FORMAT .. ': upgrade it, or use another namespace'
  end

  -- Unlike EXISTS, asking for a length counts as a use, so LRU eviction takes these keys last.
  local wiped = not header.format or call('HLEN', RECORDS) == 0
  if wiped or (has_seen and caller.store ~= header.store and caller.first_term >= header.first_term) then
    if caller.new_store == '' then
      return 'NOSTORE there is no store'
    end
    create_store(server)
  elseif header.server ~= server or precedes(header.term, header.seq, caller.term, caller.seq)
    or call('XLEN', LOG) == 0 or call('HLEN', REGISTRY) == 0 or call('HLEN', OPERATIONS) == 0 then
    begin_term(server)
  elseif header.phase ~= 'settled' and caller.term == header.term and caller.timed >= FULL_LEASE then
    if header.phase ~= 'hold' or caller.timed >= MAX_HOLD or all_reported() then
      set('phase', 'settled')
    end
  end
  for index = 1, #RETENTION do
    set(RETENTION[index], max(header[RETENTION[index]], tonumber(ARGV[8 + index])))
  end
end

-- Settles the store, takes `step`, and answers with the nonce, the header and the step's result.
-- A step that `grows` the store fails when Redis is full.
local function run(step, grows)
  local replication = call('INFO', 'replication')
  -- A demoted primary keeps answering reads.
  if not string.find(replication, 'role:master', 1, true) then
    return redis.error_reply('READONLY it is a replica, not the primary')
  end
  -- Redis 6.2 does not hold scripts to `min-replicas-to-write`.
  if grows and string.find(replication, 'min_slaves_good_slaves:0', 1, true) then
    return redis.error_reply('NOREPLICAS Not enough good replicas to write.')
  end
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)

  local problem = settle(string.match(replication, 'master_replid:(%w+)') or '')
  if problem then
    return redis.error_reply(problem)
  end
  if #unsaved > 0 and not grows then
    allow_when_full()
  end
  local result = step(replication)
  save()

  local h = header
  return { ARGV[1], {
    h.store, h.first_term, h.created, h.adopted, h.term, h.seq, h.ends, h.phase, h.everyone,
    h.revoked_keys, h.expired, h.issued, h.token_life, h.session_life, h.leeway, h.foreign, now,
    call('HLEN', REGISTRY) - 1, call('HLEN', RECORDS) - 1,
  }, result }
end
