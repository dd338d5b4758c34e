-- Calls, closures, method dispatch and allocation: a queue of events over a binary search tree.
local seed = 7
local function draw(below)
  seed = seed * 16807 % 2147483647
  return seed % below + 1
end

local Node = {}
Node.__index = Node
function Node.new(key) return setmetatable({ key = key, count = 1 }, Node) end
function Node:add(key)
  if key == self.key then self.count = self.count + 1 return end
  local side = key < self.key and "left" or "right"
  if self[side] then self[side]:add(key) else self[side] = Node.new(key) end
end
function Node:each(visit)
  if self.left then self.left:each(visit) end
  visit(self)
  if self.right then self.right:each(visit) end
end

local function steps(n)
  local count = 0
  while n > 1 do
    n, count = n % 2 == 0 and n / 2 or 3 * n + 1, count + 1
  end
  return count
end

local function ways(amount, coins, from)
  if amount == 0 then return 1 end
  if amount < 0 or from > #coins then return 0 end
  return ways(amount - coins[from], coins, from) + ways(amount, coins, from + 1)
end

local total = ways(160, { 50, 20, 10, 5, 2, 1 }, 1)
for _ = 1, 12 do
  local root, counts = Node.new(500), {}
  for _ = 1, 2500 do root:add(draw(1000)) end
  root:each(function(node) counts[#counts + 1] = node.count * steps(node.key) end)
  for at, count in ipairs(counts) do total = (total + at * count) % 1000003 end
end
print(total)
