-- One step of one ticket. Taking a step twice does no harm, so one whose reply was lost is sent again.
--
--   lock     the holder's ticket id: set if absent, with an expiry
--   queue    the waiting tickets, scored by token
--   tickets  the record "expiry token note" of each ticket, for all keys of the lock
--   counter  the last token
--   closed   exists while the lock is being deleted, or is not Ready
--   fled     exists for a while after this ticket has fled
local lock, queue, tickets, counter, closed, fled = unpack(KEYS)
local step, id, ttl, note = ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]

local TOKENS_PER_GRANT = 256
-- In milliseconds: longer than any ticket lives unrenewed, and than any clock is set back.
local KEEP, KEEP_COUNTER = 120000, 7 * 86400000

local time = redis.call('TIME')
local microseconds = time[1] * 1000000 + time[2]
local now = math.floor(microseconds / 1000)

-- Lua's own formatting would round to 14 digits.
local function digits(number) return string.format('%.0f', number) end

-- Returns the token and the milliseconds left of a ticket, unless it has expired.
local function live(ticket)
  local expiry, token = string.match(redis.call('HGET', tickets, ticket) or '', '^(%d+) (%d+)')
  if expiry and tonumber(expiry) > now then return tonumber(token), expiry - now end
end

-- Gives a free lock to the first waiter that lives, and returns the holder, if any.
local function handOver()
  local holder = redis.call('GET', lock)
  while not holder do
    local head = redis.call('ZPOPMIN', queue)[1]
    if not head then break end
    local token, left = live(head)
    if left then
      -- The lock expires when the ticket would have, so the waiter knows for how long it holds.
      redis.call('SET', lock, head, 'NX', 'PX', left)
      redis.call('PUBLISH', 'zklease:wake:' .. string.match(head, '^[^.]*'), head .. ' ' .. digits(token))
      holder = head
    else
      redis.call('HDEL', tickets, head)
    end
  end
  return holder
end

local function recordOf(ticket) return ticket and redis.call('HGET', tickets, ticket) or '' end

local function leave()
  redis.call('HDEL', tickets, id)
  local held = redis.call('GET', lock) == id
  if held then redis.call('DEL', lock) else redis.call('ZREM', queue, id) end
  return { held and 'released' or 'gone', 0, 0, recordOf(handOver()) }
end

if step == 'leave' then return leave() end
if step == 'flee' then
  local answer = leave()
  redis.call('SET', fled, '', 'PX', KEEP)
  return answer
end

local token = live(id)
if step == 'sweep' then
  return token or leave()
elseif token then
  -- With this write first, a server that is out of memory lets the rest through.
  redis.call('PEXPIRE', tickets, KEEP)
  if redis.call('GET', lock) ~= id and not redis.call('ZSCORE', queue, id) then return leave() end
elseif step == 'renew' then
  return leave()
elseif redis.call('EXISTS', closed, fled) > 0 then
  return { 'closed', 0, 0, '' }
else
  -- The clock makes tokens rise even after the counter is lost, unless they have outrun it.
  token = math.max((redis.call('GET', counter) or 0) + TOKENS_PER_GRANT, microseconds)
  if token > 2 ^ 53 - TOKENS_PER_GRANT then return redis.error_reply('ERR the fencing tokens of this lock are used up') end
  redis.call('SET', counter, digits(token), 'PX', digits(token / 1000 - now + KEEP_COUNTER))
  -- The lock can outlast its ticket by a moment. With its new token, the ticket must not pass those that wait.
  if redis.call('GET', lock) == id then redis.call('DEL', lock) end
  if redis.call('EXISTS', queue) == 1 or not redis.call('SET', lock, id, 'NX', 'PX', ttl) then
    redis.call('ZADD', queue, digits(token), id)
  end
end
redis.call('HSET', tickets, id, digits(now + ttl) .. ' ' .. digits(token) .. ' ' .. note)
redis.call('PEXPIRE', tickets, KEEP)

local holder = handOver()
if holder == id then
  redis.call('PEXPIRE', lock, ttl)
  return { 'holding', token, 0, '' }
end
redis.call('PEXPIRE', queue, KEEP)
return { 'waiting', token, redis.call('PTTL', lock), recordOf(holder) }
