-- The keeper of one pool of a cluster limit. It mirrors `shared/src/keeper.rs` and
-- `shared/src/tally.rs`, which give the reasons, and a test holds them to the same answers.
--
-- ARGV is a machine's name and its request as JSON. The result is the reply as JSON.

local POOL = KEYS[1] -- hash: the fields of `pool` below
local HEARD = KEYS[2] -- sorted set: each machine, by when it counts as silent
local NAMES = KEYS[3] -- sorted set: each machine, by name
local BUDGETS = KEYS[4] -- hash: each key's budget, as MessagePack
local ENDS = KEYS[5] -- sorted set: each key, by when its budget or pause runs out
local PAUSES = KEYS[6] -- sorted set: each paused key, by its number

local HOLD_BACK_MS, REUNION_MS, LONGEST_PAUSE_MS = 600000, 10000, 86400000
local GROUPS, EPSILON, SAMPLES, MAX_BATCH = 50, 1e-6, 8, 1000
local min, max, floor = math.min, math.max, math.floor

---@alias Tally number[][] Times and amounts.
---@alias Scale {refill: number, capacity: number}

---@class Budget
---@field tally Tally
---@field reserve number
---@field overdraft number
---@field demand number
---@field served_at number
---@field weight number?

local machine, request = ARGV[1], cjson.decode(ARGV[2])
local terms = request.terms
local is_bucket, is_sliding = terms.meter == 'token_bucket', terms.meter == 'sliding_window'
local horizon_ms = min(max(floor(terms.period_ms / 10), 100), 1000)
local beat_ms = min(max(floor(terms.period_ms / 4), 250), 1000)
local span_ms = terms.period_ms + (terms.strict and is_sliding and horizon_ms or 0)

local FIELDS = { 'epoch', 'served_at', 'expected', 'latest', 'clock_offset', 'lasts_until' }
---@type table<string, number>
local pool = {}
for index, value in ipairs(redis.call('HMGET', POOL, unpack(FIELDS))) do
  pool[FIELDS[index]] = tonumber(value) or 0
end

-- A clock that is set back, or a replica's that is behind, goes on from where the last one was.
local time = redis.call('TIME')
local clock = time[1] * 1000 + floor(time[2] / 1000)
pool.clock_offset = max(pool.clock_offset, pool.served_at - clock)
local now = clock + pool.clock_offset
local is_full = false

-- cjson would write a large number with an exponent. Rounding up can give minus zero.
---@param number number
---@return string
local function whole(number)
  return string.format('%.0f', math.abs(min(number, 2 ^ 63)))
end

-- The tally -------------------------------------------------------------------------------------

---@param scale Scale
---@return number
local function rate(scale)
  return max(scale.refill, EPSILON) / terms.period_ms
end

---@param tally Tally
---@param scale Scale
---@return number
local function used(tally, scale)
  if is_bucket and tally[1] then
    local at, missing = unpack(tally[1])
    missing = min(missing, 2 * scale.capacity) - max(now - at, 0) * rate(scale)
    tally[1] = missing > 0 and { max(now, at), missing } or nil
  end
  while not is_bucket and tally[1] and tally[1][1] <= now do
    table.remove(tally, 1)
  end
  local sum = 0
  for _, group in ipairs(tally) do
    sum = sum + group[2]
  end
  return sum
end

---@param tally Tally
---@param amount number
---@param ms number
---@return number stamp
local function spend(tally, amount, ms)
  if amount <= 0 then
    return 0
  end
  local leaves, last = now + (is_bucket and 0 or ms), tally[#tally]
  local width = max(floor(terms.period_ms / GROUPS), 1)
  if last and not is_sliding then
    last[2] = last[2] + amount
  elseif last and floor(leaves / width) <= floor(last[1] / width) then
    last[1], last[2] = max(last[1], leaves), last[2] + amount
  else
    tally[#tally + 1] = { leaves, amount }
  end
  return tally[#tally][1]
end

---@param tally Tally
---@param amount number
---@param stamp number
local function refund(tally, amount, stamp)
  for _, group in ipairs(tally) do
    if is_bucket or (stamp > now and group[1] >= stamp) then
      group[2] = max(group[2] - amount, 0)
      return
    end
  end
end

---@param tally Tally
---@param amount number
---@param scale Scale
---@return number
local function wait(tally, amount, scale)
  local left = amount
  for index, group in ipairs(tally) do
    left = left - group[2]
    if is_bucket then
      return math.ceil(min(min(amount, group[2]) / rate(scale), 2 ^ 32 - 1))
    elseif left <= EPSILON or index == #tally then
      return max(group[1] - now, 0)
    end
  end
  return 0
end

-- The roster ------------------------------------------------------------------------------------

---@param name string
local function remove_machine(name)
  redis.call('ZREM', HEARD, name)
  redis.call('ZREM', NAMES, name)
end

---@return {machines: number, rank: number, heard: number, is_gathering: boolean}
local function hear()
  local has_lost_state = request.epoch == pool.epoch and request.heard_at > pool.served_at
  if pool.epoch == 0 or has_lost_state then
    pool.epoch = max(now, pool.epoch + 1)
  end
  pool.served_at = now
  local is_new_epoch = now < pool.epoch + REUNION_MS
  local patience = request.epoch == pool.epoch and floor(beat_ms * 12 / 5) or 0
  if redis.call('ZADD', NAMES, 0, machine) == 1 and is_new_epoch then
    pool.expected = max(pool.expected, request.machines)
  end
  redis.call('ZADD', HEARD, now + patience, machine)
  for _, dead in ipairs(redis.call('ZRANGEBYSCORE', HEARD, '-inf', now - HOLD_BACK_MS)) do
    remove_machine(dead)
  end
  local expected = now < pool.epoch + HOLD_BACK_MS and pool.expected or 0
  local machines = max(expected, redis.call('ZCARD', NAMES) + request.unheard)
  local heard = redis.call('ZCOUNT', HEARD, now + 1, '+inf')
  local rank = redis.call('ZRANK', NAMES, machine)
  if request.leaves then
    remove_machine(machine)
    pool.expected = max(pool.expected - 1, 0)
  end
  local is_gathering = is_new_epoch and heard < expected
  return { machines = machines, rank = rank, heard = heard / machines, is_gathering = is_gathering }
end

-- Budgets ---------------------------------------------------------------------------------------

---@param key string
local function remove_key(key)
  redis.call('HDEL', BUDGETS, key)
  redis.call('ZREM', ENDS, key)
  redis.call('ZREM', PAUSES, key)
end

---@param key string
---@param ends_at number
local function keep_until(key, ends_at)
  redis.call('ZADD', ENDS, ends_at, key)
  pool.lasts_until = max(pool.lasts_until, ends_at)
end

---@param newcomer string
---@return boolean
local function make_room(newcomer)
  local count = redis.call('ZCARD', ENDS)
  if count < terms.max_keys then
    return true
  elseif terms.strict or count == 0 then
    return false
  end
  local first = tonumber(newcomer:sub(-7), 16) % max(count - SAMPLES + 1, 1)
  local lightest, least = nil, math.huge
  for _, key in ipairs(redis.call('ZRANGE', ENDS, first, first + SAMPLES - 1)) do
    local packed = redis.call('HGET', BUDGETS, key)
    local weight = not packed and 0 or cmsgpack.unpack(packed).weight
    if weight and weight < least then
      lightest, least = key, weight
    end
  end
  if lightest then
    remove_key(lightest)
  end
  return lightest ~= nil
end

---@param budget Budget
---@param ask table
---@param scale Scale
local function settle(budget, ask, scale)
  local tally = budget.tally
  local recalled, recalled_ms = unpack(ask.recalled)
  local forgotten = recalled - used(tally, scale)
  if recalled > 0 then
    spend(tally, forgotten, min(recalled_ms, span_ms))
  end
  for _, unused in ipairs(ask.unused) do
    refund(tally, unused[2], unused[1])
  end
  local owed = ask.owed + budget.overdraft
  local paid = owed
  if not is_bucket then
    paid = min(owed, max(scale.capacity - used(tally, scale), 0))
  end
  budget.overdraft = min(owed - paid, scale.capacity)
  spend(tally, paid, span_ms)
end

---@param budget Budget
---@param ask table
---@param heard number
---@param is_closed boolean
---@return string grant
---@return number ends_at
local function serve(budget, ask, heard, is_closed)
  local tally, least = budget.tally, max(ask.least, 1)
  local scale = { refill = ask.threshold * heard, capacity = ask.capacity }
  local faded = budget.demand * math.exp(-max(now - budget.served_at, 0) / horizon_ms)
  budget.demand, budget.served_at = faded + ask.demand, now
  settle(budget, ask, scale)

  local room, whole_share = ask.capacity - used(tally, scale), ask.capacity * (1 - heard)
  budget.reserve = min(budget.reserve, whole_share)
  local is_untouched = room == ask.capacity and least <= room
  local free = is_untouched and least or (room - budget.reserve) * heard
  free = is_closed and 0 or max(free, room - whole_share) + EPSILON
  local permits = free < least and 0 or min(floor(free), ask.want)
  local stamp = spend(tally, permits, span_ms)
  budget.reserve = min(whole_share, budget.reserve + permits * (1 - heard) / heard)

  local lacking, wait_ms = least - (free - permits), 0
  if lacking > 0 then
    wait_ms = is_closed and horizon_ms or max(wait(tally, lacking, scale), 1)
  end
  local spent, used_ms = math.ceil(used(tally, scale) - EPSILON), wait(tally, math.huge, scale)
  budget.weight = wait_ms == 0 and spent or nil
  local grant = string.format(
    '{"permits":%s,"stamp":%s,"used":%s,"used_ms":%s,"wait_ms":%s,"demand":%s}',
    whole(permits),
    whole(stamp),
    whole(spent),
    whole(used_ms),
    whole(wait_ms),
    whole(floor(budget.demand + 0.5))
  )
  return grant, now + used_ms + beat_ms
end

---@param attendance {heard: number, is_gathering: boolean}
---@return string[]
local function serve_asks(attendance)
  local grants = {}
  for index, ask in ipairs(request.asks) do
    local packed = redis.call('HGET', BUDGETS, ask.key)
    local is_tracked = packed or make_room(ask.key)
    is_full = is_full or not is_tracked
    local budget = packed and cmsgpack.unpack(packed)
      or { tally = {}, reserve = 0, overdraft = 0, demand = 0, served_at = 0 }
    local is_closed = terms.strict and (attendance.is_gathering or not is_tracked)
    local grant, ends_at = serve(budget, ask, terms.strict and 1 or attendance.heard, is_closed)
    grants[index] = grant
    if is_tracked then
      redis.call('HSET', BUDGETS, ask.key, cmsgpack.pack(budget))
      keep_until(ask.key, ends_at)
    end
  end
  return grants
end

-- Pauses ----------------------------------------------------------------------------------------

---@return string[] pauses
---@return number cursor
local function serve_pauses()
  for _, pause in ipairs(request.pauses) do
    local ends_at = now + min(pause.ms, LONGEST_PAUSE_MS)
    local known = tonumber(redis.call('ZSCORE', ENDS, pause.key))
    if not known and redis.call('ZCARD', PAUSES) >= terms.max_keys then
      is_full = true
    elseif not known or known < ends_at then
      pool.latest = pool.latest + 1
      redis.call('ZADD', PAUSES, pool.latest, pause.key)
      keep_until(pause.key, ends_at)
    end
  end
  local pauses, cursor = {}, request.cursor
  local unseen = redis.call('ZRANGEBYSCORE', PAUSES, cursor + 1, '+inf', 'LIMIT', 0, MAX_BATCH)
  for _, key in ipairs(unseen) do
    local left = (tonumber(redis.call('ZSCORE', ENDS, key)) or 0) - now
    cursor = tonumber(redis.call('ZSCORE', PAUSES, key)) or cursor
    if left > 0 then
      pauses[#pauses + 1] = string.format('{"key":"%s","ms":%s}', key, whole(left))
    end
  end
  return pauses, cursor
end

-- The request -----------------------------------------------------------------------------------

-- It sweeps more keys than it can add, and never enough to hold the server up.
local sweeps = 100 + #request.asks + #request.pauses
for _, key in ipairs(redis.call('ZRANGEBYSCORE', ENDS, '-inf', now, 'LIMIT', 0, sweeps)) do
  remove_key(key)
end

local attendance = hear()
local grants, pauses, cursor = {}, {}, 0
if request.epoch == pool.epoch then
  grants = serve_asks(attendance)
  pauses, cursor = serve_pauses()
end

local fields = {}
for index, field in ipairs(FIELDS) do
  fields[2 * index - 1], fields[2 * index] = field, whole(pool[field])
end
redis.call('HSET', POOL, unpack(fields))
for _, key in ipairs(KEYS) do
  redis.call('PEXPIRE', key, whole(max(pool.lasts_until - now, HOLD_BACK_MS)))
end

return string.format(
  '{"epoch":%s,"now":%s,"place":{"machines":%s,"rank":%s},'
    .. '"grants":[%s],"pauses":[%s],"cursor":%s,"is_full":%s}',
  whole(pool.epoch),
  whole(now),
  whole(attendance.machines),
  whole(attendance.rank),
  table.concat(grants, ','),
  table.concat(pauses, ','),
  whole(cursor),
  tostring(is_full)
)
