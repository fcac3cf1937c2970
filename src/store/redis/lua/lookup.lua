-- Arguments: the scopes. Result: the record of each, with empty text for none.
return run(function()
  if #ARGV < OWN then
    return {}
  end
  local records = call('HMGET', RECORDS, unpack(ARGV, OWN))
  for index = 1, #records do
    records[index] = records[index] or ''
  end
  return records
end)
