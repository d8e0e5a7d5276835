-- The keeper of one pool of a cluster limit. It mirrors `shared/src/keeper.rs` and
-- `shared/src/tally.rs`, which give the reasons, and a test holds them to the same answers.
--
-- ARGV is a process's name and its request as JSON. The result is the reply as JSON. A peek
-- takes the place of a request, and writes nothing.

local POOL = KEYS[1] -- hash: the fields of `pool` below
local HEARD = KEYS[2] -- sorted set: each machine, by when it counts as silent
local NAMES = KEYS[3] -- sorted set: each machine, by name
local BUDGETS = KEYS[4] -- hash: each key's budget, as MessagePack, or when its pause began
local ENDS = KEYS[5] -- sorted set: each key, by when its budget or pause runs out
local PAUSES = KEYS[6] -- sorted set: each paused key, by its number
local JOINED = KEYS[7] -- hash: when each machine joined, and its receipt
local ARRIVALS = KEYS[8] -- sorted set: when each joined that has yet to take over a share
local OVERFLOW = KEYS[9] -- sorted set: each key past the cap, by the number of its last ask

local HOLD_BACK_MS, KEPT_MS, REUNION_MS = 60000, 600000, 10000
local DAY_MS, DRIFT_MS = 86400000, 1000
local OVERLAP_MS, GENERATION_MS, LEASE_MS, RETRY_SOON_MS = 60000, 3000, 5000, 2000
local GROUPS, EPSILON, OVERFLOW_KEYS, MAX_BATCH = 50, 1e-6, 16384, 1000
local STANDSTILL_MS = 60000
local SERVED, GRANTED, DISOWNED = '\nserved', '\ngranted', '\ndisowned'
local min, max, floor = math.min, math.max, math.floor

---@alias Tally number[][] Times and amounts.
---@alias Scale {refill: number, capacity: number, now: number}

---@class Budget
---@field tally Tally
---@field reserve number
---@field overdraft number
---@field demand number
---@field served_at number
---@field epoch number?
---@field recent number
---@field leased number?
---@field leased_until number?

local machine, request = ARGV[1], cjson.decode(ARGV[2])
local terms = request.terms
local window = terms.window
local is_bucket, is_sliding = terms.meter == 'token_bucket', terms.meter == 'sliding_window'
local horizon_ms = min(max(floor(terms.period_ms / 10), 100), 1000)
local beat_ms = min(max(floor(terms.period_ms / 4), 250), 1000)
local span_ms = terms.period_ms + (terms.strict and is_sliding and horizon_ms or 0)

local FIELDS = {
  'epoch',
  'served_at',
  'silence_from',
  'silence_until',
  'all_heard_at',
  'expected',
  'staying',
  'latest',
  'clock_offset',
  'lasts_until',
  'serial',
}
---@type table<string, number>
local pool = {}
for index, value in ipairs(redis.call('HMGET', POOL, unpack(FIELDS))) do
  pool[FIELDS[index]] = tonumber(value) or 0
end

-- A clock that is set back, or a replica's that is behind, goes on from where the last one was.
-- A calendar's must stay the time of day, so it waits instead.
local time = redis.call('TIME')
local clock = time[1] * 1000 + floor(time[2] / 1000)
local now = clock
if not window then
  pool.clock_offset = max(pool.clock_offset, pool.served_at - clock)
  now = clock + pool.clock_offset
elseif pool.served_at <= clock + STANDSTILL_MS then
  now = max(clock, pool.served_at)
end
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
    missing = min(missing, 2 * scale.capacity) - max(scale.now - at, 0) * rate(scale)
    tally[1] = missing > 0 and { max(scale.now, at), missing } or nil
  end
  while not is_bucket and tally[1] and tally[1][1] <= scale.now do
    table.remove(tally, 1)
  end
  local sum = 0
  for _, group in ipairs(tally) do
    if window and group[1] > window['end'] + floor(terms.period_ms * 3 / 2) then
      group[1] = window['end']
    end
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
  local leaves, last = window and window['end'] or now + (is_bucket and 0 or ms), tally[#tally]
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
  for index, group in ipairs(tally) do
    if is_bucket or (stamp > now and group[1] >= stamp) then
      group[2] = group[2] - amount
      if group[2] <= 0 then
        table.remove(tally, index)
      end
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

-- A peek ----------------------------------------------------------------------------------------

if request.key then
  local paused_until = redis.call('ZSCORE', PAUSES, request.key)
    and tonumber(redis.call('ZSCORE', ENDS, request.key))
  local paused_ms = max((paused_until or 0) - now, 0)
  local began_at = paused_ms > 0 and tonumber(redis.call('HGET', BUDGETS, request.key)) or now
  local packed = not paused_until and redis.call('HGET', BUDGETS, request.key)
  local budget = packed and cmsgpack.unpack(packed) or { tally = {} }
  local scale = { refill = request.threshold, capacity = request.capacity, now = now }
  local spent = used(budget.tally, scale)
  return string.format(
    '{"epoch":%s,"now":%s,"used":%s,"used_ms":%s,"paused_ms":%s,"pause_age_ms":%s}',
    whole(pool.epoch),
    whole(now),
    whole(spent > 0 and math.ceil(spent + budget.overdraft - EPSILON) or 0),
    whole(wait(budget.tally, math.huge, scale)),
    whole(paused_ms),
    whole(max(now - began_at, 0))
  )
end

-- The roster ------------------------------------------------------------------------------------

---@param name string
local function remove_machine(name)
  redis.call('ZREM', HEARD, name)
  redis.call('ZREM', NAMES, name)
  redis.call('HDEL', JOINED, name, name .. SERVED, name .. GRANTED, name .. DISOWNED)
end

local function add_arrival()
  pool.serial = pool.serial + 1
  redis.call('ZADD', ARRIVALS, now, pool.serial)
end

---@return boolean
local function has_lost_state()
  local epoch, heard_at = request.epoch, request.heard_at
  local is_in_silence = pool.silence_from < heard_at and heard_at < pool.silence_until
  return (epoch == pool.epoch or epoch == 0) and (heard_at > pool.served_at or is_in_silence)
end

local function recall()
  pool.expected = max(pool.expected, request.machines)
  pool.staying = max(pool.staying, request.machines - request.heirs)
  if redis.call('ZCARD', NAMES) > pool.staying + redis.call('ZCARD', ARRIVALS) then
    add_arrival()
  end
end

---@param is_arrival boolean
---@param last_served_at number
---@param patience number
local function pass_on_shares(is_arrival, last_served_at, patience)
  for _, name in ipairs(redis.call('ZRANGEBYSCORE', HEARD, last_served_at + 1, now)) do
    local heard_at = tonumber(redis.call('ZSCORE', HEARD, name)) - patience
    local joined_at = tonumber(redis.call('HGET', JOINED, name)) or 0
    local after = min(heard_at, max(joined_at + GENERATION_MS, heard_at - OVERLAP_MS))
    local heir = redis.call('ZRANGEBYSCORE', ARRIVALS, after + 1, '+inf', 'LIMIT', 0, 1)[1]
    if heir and name ~= machine then
      redis.call('ZREM', ARRIVALS, heir)
      remove_machine(name)
    end
  end
  if is_arrival then
    local longest_silent = redis.call('ZRANGEBYSCORE', HEARD, '-inf', now, 'LIMIT', 0, 1)[1]
    if longest_silent then
      remove_machine(longest_silent)
    else
      add_arrival()
    end
  end
  redis.call('ZREMRANGEBYSCORE', ARRIVALS, '-inf', now - OVERLAP_MS - patience)
end

---@return {machines: number, rank: number, heirs: number, heard: number, is_gathering: boolean}
local function hear()
  local patience = floor(beat_ms * 12 / 5)
  if pool.epoch == 0 or has_lost_state() then
    pool.epoch, pool.silence_from, pool.silence_until = max(now, pool.epoch + 1), 0, 0
  elseif now > pool.served_at + patience then
    pool.silence_from, pool.silence_until = pool.served_at, now
  end
  local last_served_at = pool.served_at
  pool.served_at = now
  local is_new_epoch = now < pool.epoch + REUNION_MS
  local is_unknown = redis.call('ZADD', NAMES, 0, machine) == 1
  if is_unknown then
    redis.call('HSET', JOINED, machine, whole(request.machines == 0 and now or 0))
    if is_new_epoch and request.machines > 0 then
      recall()
    end
  end
  local is_arrival = is_unknown and request.machines == 0 and not request.leaves
  local is_heard = request.epoch == pool.epoch or is_arrival
  redis.call('ZADD', HEARD, now + (is_heard and patience or 0), machine)
  for _, dead in ipairs(redis.call('ZRANGEBYSCORE', HEARD, '-inf', now - HOLD_BACK_MS)) do
    remove_machine(dead)
  end
  pass_on_shares(is_arrival, last_served_at, patience)
  local expected = now < pool.epoch + HOLD_BACK_MS and pool.expected or 0
  local known = redis.call('ZCARD', NAMES) + request.unheard
  local settled = max(known, min(expected, pool.staying))
  local machines = is_new_epoch and max(known, expected) or settled
  local first_until = pool.staying == 0 and pool.epoch + GENERATION_MS or 0
  local heirs = machines - settled + redis.call('ZCOUNT', ARRIVALS, first_until + 1, '+inf')
  local heard = redis.call('ZCOUNT', HEARD, now + 1, '+inf')
  pool.all_heard_at = heard == machines and now or min(max(pool.all_heard_at, pool.epoch), now)
  local rank = redis.call('ZRANK', NAMES, machine)
  if request.leaves then
    remove_machine(machine)
    pool.expected = max(pool.expected - 1, 0)
  end
  return {
    machines = machines,
    rank = rank,
    heirs = heirs,
    heard = heard / machines,
    is_gathering = is_new_epoch and heard < expected,
  }
end

-- Budgets ---------------------------------------------------------------------------------------

---@param key string
local function remove_key(key)
  redis.call('HDEL', BUDGETS, key)
  redis.call('ZREM', ENDS, key)
  redis.call('ZREM', PAUSES, key)
  redis.call('ZREM', OVERFLOW, key)
end

---@param key string
---@param ends_at number
local function keep_until(key, ends_at)
  redis.call('ZADD', ENDS, ends_at, key)
  pool.lasts_until = max(pool.lasts_until, ends_at)
end

---@param key string
---@param is_known boolean
---@return boolean has_slot
local function find_slot(key, is_known)
  if is_known and not redis.call('ZSCORE', OVERFLOW, key) then
    return true
  end
  local tracked = redis.call('ZCARD', ENDS) - redis.call('ZCARD', OVERFLOW)
  redis.call('ZREM', OVERFLOW, key)
  if tracked < terms.max_keys then
    return true
  end
  is_full = true
  if redis.call('ZCARD', OVERFLOW) >= OVERFLOW_KEYS then
    if terms.strict then
      return false
    end
    remove_key(redis.call('ZRANGE', OVERFLOW, 0, 0)[1])
  end
  pool.serial = pool.serial + 1
  redis.call('ZADD', OVERFLOW, pool.serial, key)
  return true
end

---@param budget Budget
---@param ask table
---@return number
local function held_by_others(budget, ask)
  return now < (budget.leased_until or 0) and max(budget.leased - ask.last_spare, 0) or 0
end

---@param budget Budget
---@param others number
---@param spare number
local function note_lease(budget, others, spare)
  budget.leased = others + spare
  if spare > 0 then
    budget.leased_until = now + LEASE_MS
  end
end

---@param budget Budget
---@param ask table
---@param scale Scale
local function settle(budget, ask, scale)
  local tally = budget.tally
  local recalled, recalled_ms = unpack(ask.recalled)
  local known, told_at = used(tally, scale), ask.recalled_stamps[1]
  if budget.epoch ~= pool.epoch then
    budget.epoch, budget.recent = pool.epoch, 0
  end
  if told_at > 0 and told_at < pool.epoch then
    known = max(known - budget.recent, 0)
  end
  if recalled > 0 then
    spend(tally, recalled - known, min(recalled_ms, span_ms))
  end
  for _, unused in ipairs(ask.unused) do
    refund(tally, unused[2], unused[1])
    budget.recent = budget.recent - unused[2]
  end
  local owed = ask.owed + budget.overdraft
  local paid = owed
  if not is_bucket and not window then
    paid = min(owed, max(scale.capacity - used(tally, scale), 0))
  end
  budget.overdraft = min(owed - paid, scale.capacity)
  spend(tally, paid, span_ms)
  budget.recent = budget.recent + paid
end

---@param budget Budget
---@param ask table
---@param heard number
---@param is_closed boolean
---@return string grant
---@return number ends_at
local function serve(budget, ask, heard, is_closed)
  local tally, least = budget.tally, max(ask.least, 1)
  used(tally, { refill = ask.threshold, capacity = ask.capacity, now = pool.all_heard_at })
  local scale = { refill = ask.threshold * heard, capacity = ask.capacity, now = now }
  local faded = budget.demand * math.exp(-max(now - budget.served_at, 0) / horizon_ms)
  budget.demand, budget.served_at = faded + ask.demand, now
  settle(budget, ask, scale)

  local room, whole_share = ask.capacity - used(tally, scale), ask.capacity * (1 - heard)
  budget.reserve = min(budget.reserve, whole_share)
  local is_untouched = room == ask.capacity and least <= room
  local free = is_untouched and least or (room - budget.reserve) * heard
  free = is_closed and 0 or max(free, room - whole_share) + EPSILON
  local held = held_by_others(budget, ask)
  free = free - (ask.defers and held + max(ask.spare - ask.want, 0) or 0)
  local permits = free < least and 0 or min(floor(free), ask.want)
  local counted = ask.defers and 0 or permits
  local stamp = spend(tally, counted, span_ms)
  budget.recent = budget.recent + counted
  budget.reserve = min(whole_share, budget.reserve + permits * (1 - heard) / heard)

  local lacking, wait_ms = least - (free - permits), 0
  note_lease(budget, held, max(ask.spare - (ask.want - permits), 0))
  local unspent = ask.defers and room or room - permits + held
  if lacking > 0 then
    wait_ms = is_closed and horizon_ms or max(wait(tally, lacking, scale), 1)
    wait_ms = unspent + EPSILON >= least and min(wait_ms, RETRY_SOON_MS) or wait_ms
  end
  local spent, used_ms = math.ceil(used(tally, scale) - EPSILON), wait(tally, math.huge, scale)
  local grant = string.format(
    '{"permits":%s,"stamp":%s,"used":%s,"held":%s,"used_ms":%s,"wait_ms":%s,"demand":%s}',
    whole(permits),
    whole(stamp),
    whole(spent),
    whole(held),
    whole(used_ms),
    whole(wait_ms),
    whole(floor(budget.demand + 0.5))
  )
  local places_until = ask.defers and budget.leased > 0 and budget.leased_until or 0
  return grant, max(now + used_ms + beat_ms, places_until)
end

---@param attendance {heard: number, is_gathering: boolean}
---@return string[]
local function serve_asks(attendance)
  local grants = {}
  for index, ask in ipairs(request.asks) do
    local packed = redis.call('HGET', BUDGETS, ask.key)
    local has_slot = find_slot(ask.key, packed ~= false)
    local budget = packed and cmsgpack.unpack(packed)
      or { tally = {}, reserve = 0, overdraft = 0, demand = 0, served_at = 0, recent = 0 }
    local is_closed = not has_slot or (terms.strict and attendance.is_gathering)
    local heard = (terms.strict or terms.is_canary) and 1 or attendance.heard
    local grant, ends_at = serve(budget, ask, heard, is_closed)
    grants[index] = grant
    if has_slot then
      redis.call('HSET', BUDGETS, ask.key, cmsgpack.pack(budget))
      keep_until(ask.key, ends_at)
    end
  end
  return grants
end

---@param grants string[]
---@return string last_served
---@return string missed
local function note_receipt(grants)
  if request.leaves then
    return '0', ''
  elseif grants[1] then
    local granted = {}
    for index, grant in ipairs(grants) do
      local permits, stamp = grant:match('"permits":(%d+),"stamp":(%d+)')
      granted[index] = '[' .. stamp .. ',' .. permits .. ']'
    end
    local serial, list = whole(request.serial), table.concat(granted, ',')
    redis.call('HSET', JOINED, machine .. SERVED, serial, machine .. GRANTED, list)
  elseif request.disowns > 0 then
    redis.call('HSET', JOINED, machine .. DISOWNED, whole(request.disowns))
    local served, list = unpack(redis.call('HMGET', JOINED, machine .. SERVED, machine .. GRANTED))
    return served or '0', served == whole(request.disowns) and list or ''
  end
  return '0', ''
end

-- Pauses ----------------------------------------------------------------------------------------

---@param key string
---@return number? ends_at
---@return number began_at
local function find_pause(key)
  local began_at = tonumber(redis.call('HGET', BUDGETS, key)) or now
  return tonumber(redis.call('ZSCORE', ENDS, key)), began_at
end

---@param key string
---@return string? pause
local function write_pause(key)
  local ends_at, began_at = find_pause(key)
  if ends_at and ends_at > now then
    local ms, age_ms = whole(ends_at - now), whole(now - began_at)
    return string.format('{"key":"%s","ms":%s,"age_ms":%s}', key, ms, age_ms)
  end
end

---@return string[] pauses
---@return number cursor
---@return boolean has_more
local function serve_pauses()
  local asked = request.longest_pause_ms
  local longest = asked > 0 and min(asked, 30 * DAY_MS) or DAY_MS
  for _, pause in ipairs(request.pauses) do
    local ends_at = now + min(pause.ms, longest)
    local known, began_at = find_pause(pause.key)
    if not known and redis.call('ZCARD', PAUSES) >= terms.max_keys then
      is_full = true
    elseif not known or min(known, began_at + longest) + min(pause.age_ms, DRIFT_MS) < ends_at then
      pool.latest = pool.latest + 1
      redis.call('ZADD', PAUSES, pool.latest, pause.key)
      redis.call('HSET', BUDGETS, pause.key, whole(max(now - pause.age_ms, 0)))
      keep_until(pause.key, ends_at)
    end
  end
  local pauses, cursor = {}, request.cursor
  local unseen = redis.call('ZRANGEBYSCORE', PAUSES, cursor + 1, '+inf', 'LIMIT', 0, MAX_BATCH + 1)
  for index = 1, min(#unseen, MAX_BATCH) do
    cursor = tonumber(redis.call('ZSCORE', PAUSES, unseen[index])) or cursor
    pauses[#pauses + 1] = write_pause(unseen[index])
  end
  return pauses, cursor, #unseen > MAX_BATCH
end

-- The request -----------------------------------------------------------------------------------

-- It sweeps more keys than it can add, and never enough to hold the server up.
local sweeps = 100 + #request.asks + #request.pauses
for _, key in ipairs(redis.call('ZRANGEBYSCORE', ENDS, '-inf', now, 'LIMIT', 0, sweeps)) do
  remove_key(key)
end

if redis.call('HGET', JOINED, machine .. DISOWNED) == whole(request.serial) then
  return '{}'
end

local attendance = hear()
local grants, pauses, cursor, has_more = {}, {}, 0, false
if request.epoch == pool.epoch then
  if not window or (window.start <= now and now < window['end']) then
    grants = serve_asks(attendance)
  end
  pauses, cursor, has_more = serve_pauses()
end
local last_served, missed = note_receipt(grants)

local fields = {}
for index, field in ipairs(FIELDS) do
  fields[2 * index - 1], fields[2 * index] = field, whole(pool[field])
end
redis.call('HSET', POOL, unpack(fields))
for _, key in ipairs(KEYS) do
  redis.call('PEXPIRE', key, whole(max(pool.lasts_until - now, KEPT_MS)))
end

return string.format(
  '{"epoch":%s,"now":%s,"place":{"machines":%s,"rank":%s},"heirs":%s,'
    .. '"last_served":%s,"missed":[%s],'
    .. '"grants":[%s],"pauses":[%s],"cursor":%s,"has_more":%s,"is_full":%s}',
  whole(pool.epoch),
  whole(now),
  whole(attendance.machines),
  whole(attendance.rank),
  whole(attendance.heirs),
  last_served,
  missed,
  table.concat(grants, ','),
  table.concat(pauses, ','),
  whole(cursor),
  tostring(has_more),
  tostring(is_full)
)
