-- Arguments: pairs of an instance and its beat, which is empty if it leaves by itself.
-- Result: the registry, anchor included.
return run(function()
  for index = OWN, #ARGV, 2 do
    local instance, beat = ARGV[index], ARGV[index + 1]
    -- A hold waits for silent instances, so only they themselves may leave during one.
    if beat == '' or (header.phase ~= 'hold'
      and string.match(call('HGET', REGISTRY, instance) or '', '%S+$') == beat) then
      call('HDEL', REGISTRY, instance)
    end
  end
  return call('HGETALL', REGISTRY)
end)
