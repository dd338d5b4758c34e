-- Strings, patterns, hashing and sorting: a concordance and edit distances.
local seed = 11
local function draw(below)
  seed = seed * 16807 % 2147483647
  return seed % below + 1
end

local pieces, syllables = {}, { "ta", "re", "mon", "is", "el", "qua", "do", "ne", "sul", "o" }
for at = 1, 40000 do
  pieces[at] = syllables[draw(10)] .. (draw(3) == 1 and " " or draw(20) == 1 and ".\n" or "")
end
local text, seen, words = table.concat(pieces), {}, {}
for line in text:gmatch("[^\n]+") do
  for word in line:gsub("(%a)(%a*)o", "%2%1"):gmatch("%a+") do
    if not seen[word] then words[#words + 1] = word end
    seen[word] = (seen[word] or 0) + 1
  end
end
table.sort(words, function(a, b) return seen[a] > seen[b] or seen[a] == seen[b] and a < b end)

local function distance(a, b)
  local row = {}
  for j = 0, #b do row[j] = j end
  for i = 1, #a do
    local corner = row[0]
    row[0] = i
    for j = 1, #b do
      corner, row[j] = row[j], math.min(row[j] + 1, row[j - 1] + 1, corner + (a:byte(i) == b:byte(j) and 0 or 1))
    end
  end
  return row[#b]
end

local total = 0
for at = 2, 2500 do total = total + distance(words[at], words[at - 1]) + #("%s:%d"):format(words[at], at) end
print(#words, total)
