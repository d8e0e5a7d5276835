-- Stores the ids of rules, or returns all of them as JSON if it is given none.
--
-- ARGV is a rule's name and its id, for each rule.

local IDS = KEYS[1] -- hash: each rule's id, by its name
local KEPT_MS = 32 * 86400000 -- as long as any budget

for index = 1, #ARGV, 2 do
  redis.call('HSET', IDS, ARGV[index], ARGV[index + 1])
end

---@type table<string, string>
local ids = {}
if #ARGV > 0 then
  redis.call('PEXPIRE', IDS, KEPT_MS)
else
  local flat = redis.call('HGETALL', IDS)
  for index = 1, #flat, 2 do
    ids[flat[index]] = flat[index + 1]
  end
end
return cjson.encode(ids)
