-- Records, as model/record.rs merges them and codec.rs spells them: 13 numbers and the spared
-- session. CUTOFF, SINCE and SPARING each start a moment: a term, a sequence and a time.

local DENIED, EXPIRES, WRITTEN, CUTOFF, VERSION, SINCE, SPARING, SESSION = 1, 2, 3, 4, 7, 8, 11, 14

local function decode(text)
  local record, from = { 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0 }, 1
  for index = 1, SESSION - 1 do
    local comma = string.find(text, ',', from, true)
    record[index] = tonumber(string.sub(text, from, (comma or 0) - 1)) or 0
    if not comma then
      return record
    end
    from = comma + 1
  end
  record[SESSION] = string.sub(text, from)
  return record
end

local function encode(record)
  local parts, last = {}, 0
  for index = 1, SESSION - 1 do
    parts[index] = ''
    if record[index] ~= 0 then
      parts[index], last = digits(record[index]), index
    end
  end
  parts[SESSION] = record[SESSION]
  return table.concat(parts, ',', 1, record[SESSION] and SESSION or last)
end

local function join_moment(into, at, from, from_at)
  if precedes(into[at], into[at + 1], from[from_at], from[from_at + 1]) then
    into[at], into[at + 1] = from[from_at], from[from_at + 1]
  end
  into[at + 2] = max(into[at + 2], from[from_at + 2])
end

-- The text of a record after `other` is merged into it.
local function merged(text, other)
  local record = decode(text)
  for _, field in ipairs({ DENIED, EXPIRES, WRITTEN, VERSION }) do
    record[field] = max(record[field], other[field])
  end
  join_moment(record, CUTOFF, other, CUTOFF)
  join_moment(record, SINCE, other, SINCE)

  if other[SESSION] then
    local older, newer = record, other
    if record[SESSION] then
      if precedes(other[SPARING], other[SPARING + 1], record[SPARING], record[SPARING + 1]) then
        older, newer = other, record
      end
      -- The newer cutoff ends the session that the older spared, so the older spares nobody.
      if older[SESSION] ~= newer[SESSION] then
        join_moment(record, CUTOFF, older, SPARING)
      end
    end
    record[SESSION] = newer[SESSION]
    join_moment(record, SPARING, other, SPARING)
  end
  return encode(record)
end
