// What must happen at once in Redis, in Lua. Under a gateway's prefix:
//
//   KIND:KEY       a record, as JSON
//   KIND           the keys of that kind, sorted by expiry
//   KIND-of:OWNER  the same for one owner
//   sign-outs      how many sessions have been removed
//   sessions       the channel that names each session that has changed
//
// Each script is given the prefix as its one key.

const PRELUDE = `
local prefix = KEYS[1]
local function remove(kind, key)
  local text = redis.call('GETDEL', prefix .. kind .. ':' .. key)
  redis.call('ZREM', prefix .. kind, key)
  if not text then return false end
  local isJson, record = pcall(cjson.decode, text)
  if isJson then redis.call('ZREM', prefix .. kind .. '-of:' .. record.owner, key) end
  if kind == 'session' then
    redis.call('PUBLISH', prefix .. 'sessions', redis.call('INCR', prefix .. 'sign-outs') .. ' ' .. key)
  end
  return text
end
`;

export const SAVE = `${PRELUDE}
local kind, key, text, owner, now, expiresAt, each, all = unpack(ARGV)
local lifetime = math.max(expiresAt - now, 1)
for _, list in ipairs({{prefix .. kind .. '-of:' .. owner, each}, {prefix .. kind, all}}) do
  local name, limit = list[1], tonumber(list[2])
  redis.call('ZREMRANGEBYSCORE', name, 0, now)
  redis.call('ZREM', name, key)
  while redis.call('ZCARD', name) >= limit do remove(kind, redis.call('ZPOPMIN', name)[1]) end
  redis.call('ZADD', name, expiresAt, key)
  if redis.call('PTTL', name) < lifetime then redis.call('PEXPIRE', name, lifetime) end
end
redis.call('SET', prefix .. kind .. ':' .. key, text, 'PX', lifetime)`;

export const REPLACE = `
local prefix, kind, key, text = KEYS[1], unpack(ARGV)
if not redis.call('SET', prefix .. kind .. ':' .. key, text, 'XX', 'KEEPTTL') then return 0 end
if kind == 'session' then redis.call('PUBLISH', prefix .. 'sessions', '0 ' .. key) end
return 1`;

export const REMOVE = `${PRELUDE}
return remove(ARGV[1], ARGV[2]) or ''`;

/**
 * A server that comes back from an older snapshot has fewer sign-outs than a gateway has seen. Nobody can say which
 * sessions those ended, so all end. Returns the count, and whether that happened.
 */
export const CHECK = `
local prefix, seen = KEYS[1], tonumber(ARGV[1])
-- This writes nothing, but fails on a server that a failover has made a replica.
redis.call('DEL', prefix .. 'nothing')
local count = tonumber(redis.call('GET', prefix .. 'sign-outs') or 0)
if count >= seen then return {count, 0} end
local keys = redis.call('ZRANGE', prefix .. 'session', 0, -1)
for _, key in ipairs(keys) do redis.call('DEL', prefix .. 'session:' .. key) end
redis.call('DEL', prefix .. 'session')
redis.call('SET', prefix .. 'sign-outs', seen)
redis.call('PUBLISH', prefix .. 'sessions', seen)
return {seen, #keys}`;

/** Takes a lock or keeps it for longer. With a time of 0, it lets go. Returns whether the holder has it. */
export const HOLD = `
local lock, holder, ms = KEYS[1] .. 'lock:' .. ARGV[1], ARGV[2], ARGV[3]
if (redis.call('GET', lock) or holder) ~= holder then return 0 end
if ms == '0' then redis.call('DEL', lock) else redis.call('SET', lock, holder, 'PX', ms) end
return 1`;
