import shutil
import subprocess
from pathlib import Path

import pytest

import supersonic
from supersonic.protocol import Program
from supersonic.runs.client import Client
from supersonic_tasks.common import sources, toolchain
from supersonic_tasks.llvm.service import CLIENT, LlvmTask


def test_the_split_is_by_project():
    splits = {(each.project, each.split) for each in sources.benchmarks()}
    assert len(splits) == len(dict(splits)) >= 10
    assert {split for _, split in splits} == {"training", "validation", "test"}


def test_the_shipped_client_is_small_and_saw_no_test_program():
    assert sum(file.stat().st_size for file in CLIENT.iterdir()) < 2_000_000
    seen = set(Client.load(CLIENT).training.values())
    assert seen
    assert seen <= {each.name for each in sources.benchmarks() if each.split != "test"}


@pytest.mark.slow
def test_every_project_opens_and_no_two_benchmarks_are_the_same():
    task, every = LlvmTask(), sources.benchmarks()
    for program in {each.project: each for each in every}.values():
        assert task.open(program).baseline.value > 0
    located = [sources.locate(each, (), ()) for each in every]
    assert len({Path(each.directory, each.file).read_bytes() for each in located}) == len(every)


@pytest.mark.slow
def test_a_run_shrinks_a_project_that_it_never_saw(tmp_path, cold_store):
    policy = supersonic.SuperOptimizer(["Word2vec"], ["func"], ["PPO"], ["init", "append"], folds=2)
    effort = {"survey": 250, "validation": 1, "steps": 300, "evals": 8, "tune_trials": 1}
    result = supersonic.run("llvm", ["zopfli", "munk2d"], test="argon2", out=tmp_path / "run", policy=policy, **effort)
    assert result.geomean > 1
    assert all(each.ratio >= 1 and not each.seen for each in result.programs)
    assert not [each["error"] for each in supersonic.status(tmp_path / "run")["trials"] if each["error"]]


LUA_SCRIPT = """
local function fib(n) return n < 2 and n or fib(n - 1) + fib(n - 2) end
local words, sums = {}, setmetatable({}, {__index = function() return 0 end})
for i = 1, 3000 do words[i] = string.format("%x-%5.2f-%s", i * 7919 % 4093, math.sqrt(i), utf8.char(200 + i % 90)) end
table.sort(words, function(a, b) return a:reverse() < b:reverse() end)
for _, word in ipairs(words) do local key = word:match("^%x"); sums[key] = sums[key] + #word:gsub("%d+", "<%0>") end
for key in ("0123456789abcdef"):gmatch(".") do io.write(sums[key], " ") end
local squares = coroutine.wrap(function() for i = 1, 5 do coroutine.yield(i ^ 2 // 1, i << 40 ~ 5) end end)
print(fib(22), squares(), squares(), select(2, pcall(error, {}, 1)) ~= nil, pcall(string.rep))
print(load(string.dump(function(x) return x % -7, x / 3 end))(100), string.unpack("<i3d", string.pack("<i3d", -9, 2.5)))
collectgarbage()
print(words[1], words[1500], table.concat({table.unpack(words, 10, 12)}, "|"))
"""


@pytest.mark.slow
def test_a_lua_built_from_tuned_objects_behaves_as_the_baseline(tmp_path):
    """Library files cannot be run one by one, so this links a whole project and runs that."""
    found, source = toolchain.find(""), sources.locate(Program("lua/lvm.c"), (), ())
    files = sorted(set(Path(source.directory).glob("l*.c")) - {Path(source.directory, "ltests.c")})
    result = supersonic.deploy("llvm", files, out=tmp_path / "out", evals=4, cflags=" ".join(source.flags))
    assert result.geomean > 1.02
    printed = []
    for inputs in files, [tmp_path / "out" / each.artifacts["object"] for each in result.programs]:
        link = [found.clang, *found.flags, *source.flags, "-Oz", "-w", *inputs, "-lm", "-ldl", "-o", tmp_path / "lua"]
        subprocess.run(link, check=True)
        printed.append(subprocess.check_output([tmp_path / "lua", "-e", LUA_SCRIPT]))
    assert b"17711" in printed[0]
    assert printed[0] == printed[1]


def test_a_deploy_is_the_same_whatever_the_jobs_and_the_store(tmp_path, cold_store):
    def deployed(out, jobs):
        names = ["zopfli/cache.c", "zopfli/hash.c", "zopfli/tree.c"]
        result = supersonic.deploy("llvm", names, out=tmp_path / out, evals=12, seed=5, jobs=jobs, progress=False)
        files = [(tmp_path / out / path).read_bytes() for each in result.programs for path in each.artifacts.values()]
        return [each.to_json() | {"seconds": 0} for each in result.programs], files

    cold, warm = deployed("cold", 2), deployed("warm", 1)
    shutil.rmtree(tmp_path / "cache")
    assert cold == warm == deployed("alone", 1)
    assert supersonic.status(tmp_path / "warm")["stages"]["deploy"]["cached"] == 36
