PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PYTEST := $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 20

.PHONY: setup demo notebook test test-slow test-all lint llvm-client llvm-plans llvm-owned-clients llvm-speed-client stoke-client halide-client tvm-client flags-speed-client flags-size-client protocol

setup: $(READY)
	@$(BIN)/supersonic list llvm > /dev/null  # Finds or installs the toolchain.

$(READY): pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable '.[ae,dev,halide,notebook,tvm]'
	@mkdir -p .venv/share/cmake/SuperSonic  # An editable install leaves out data files.
	@ln -sf "$(CURDIR)/tasks/halide/autoscheduler/SuperSonicConfig.cmake" .venv/share/cmake/SuperSonic
	@touch $@

# A run is never overwritten, so an earlier demo is moved aside.
demo: setup
	@if [ -e runs/demo ]; then mv -v runs/demo "$$(mktemp -u runs/demo-earlier-XXXX)"; fi
	$(BIN)/supersonic run llvm --test hoedown --out runs/demo \
	    --states Features,Word2vec --rewards relative_measure --algorithms PPO,Regression \
	    --survey 1600 --validation 4 --steps 4000 --evals 12 --tune-trials 2
	$(BIN)/python -m AE.benchmarks.methods runs/demo/shipped --language c++ --evals 0
	PATH="$(CURDIR)/$(BIN):$$PATH" $(BIN)/python -m AE.benchmarks.linked.demo runs/demo/switched-on

notebook: setup
	PATH="$(CURDIR)/$(BIN):$$PATH" sh docker/entry.sh notebook

test: setup
	$(PYTEST) -m 'not slow'

test-slow: setup
	$(PYTEST) -m slow

test-all: test test-slow

# mypy and import-linter find a package by its folder's name, and tasks/ installs under another.
lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	@mkdir -p build/lint && ln -sfn ../../tasks build/lint/supersonic_tasks
	MYPYPATH=build/lint $(BIN)/mypy -p supersonic -p supersonic_tasks -p AE
	PYTHONPATH=build/lint $(BIN)/lint-imports

# Trains the clients that ship with the tasks. Those for size go on from the start that the shipped one has learned. The
# first needs Debian's gcc-arm-none-eabi, gcc-riscv64-unknown-elf and libnewlib-dev.
llvm-client: setup
	$(BIN)/supersonic search llvm --corpus all --client tasks/llvm/client --out runs/llvm-client \
	    --states Features,Actionhistory --rewards tanh,func --algorithms PPO,DQN,MCTS,Regression --folds 2 \
	    --survey 7000 --training 400 --validation 42 --evals 0
	$(BIN)/supersonic tune runs/llvm-client --trials 8
	rm -rf tasks/llvm/client
	cp -r runs/llvm-client/client tasks/llvm/client

# For the owned pipeline, which needs libnewlib-dev too. Each run of llvm-plans goes on from the first plan that ships.
PROCESSORS ?= x86-64 thumb risc-v
llvm-plans: setup
	$(BIN)/python -m supersonic_tasks.llvm.benchmarks.plan_training $(PROCESSORS)

llvm-owned-clients: $(PROCESSORS:%=llvm-owned-client-%)

llvm-owned-client-%: setup
	$(BIN)/supersonic search llvm --corpus $* --out runs/llvm-$*-client \
	    --states Features,Actionhistory --rewards relative_measure,tanh --algorithms DQN,Regression --folds 2 \
	    --survey 400 --training 15 --validation $(if $(filter x86-64,$*),5,4) --evals 0
	rm -rf tasks/llvm/owned/$*-client
	cp -r runs/llvm-$*-client/client tasks/llvm/owned/$*-client
	$(BIN)/supersonic export tasks/llvm/owned/$*-client --out tasks/llvm/owned/policies/$(subst -,_,$*).py

llvm-speed-client: setup
	$(BIN)/supersonic search llvm --objective speed --out runs/llvm-speed-client \
	    --states Features --rewards relative_measure --algorithms PPO \
	    --survey 700 --validation 2 --steps 12000 --evals 20
	rm -rf tasks/llvm/speed-client
	cp -r runs/llvm-speed-client/client tasks/llvm/speed-client

stoke-client: setup
	$(BIN)/supersonic search stoke --out runs/stoke-client --proposals 100000 --remember no \
	    --states Features,Actionhistory --algorithms PPO,Regression --folds 2 \
	    --survey 16000 --training 1000 --validation 60
	rm -rf tasks/stoke/client
	cp -r runs/stoke-client/client tasks/stoke/client

halide-client: setup
	$(BIN)/supersonic search halide --out runs/halide-client --start-from none --baseline-seconds 1 --compile-seconds 8 \
	    --states Features --rewards relative_measure --algorithms Pricing --folds 2 \
	    --survey 1600 --training 100 --validation 16 --steps 6000 --evals 0
	rm -rf tasks/halide/client
	cp -r runs/halide-client/client tasks/halide/client
	$(BIN)/supersonic export tasks/halide/client --out tasks/halide/autoscheduler/policy.py

tvm-client: setup
	$(BIN)/supersonic search tvm --out runs/tvm-client \
	    --states Features --rewards relative_measure --algorithms PPO,Regression --folds 2 \
	    --survey 2400 --training 200 --validation 24 --steps 6000 --evals 0
	rm -rf tasks/tvm/client
	cp -r runs/tvm-client/client tasks/tvm/client

flags-speed-client: setup
	$(BIN)/supersonic search flags --out runs/flags-speed-client \
	    --states Features --rewards relative_measure --algorithms PPO,Regression --folds 2 \
	    --survey 420 --training 8 --validation 2 --evals 0
	rm -rf tasks/flags/speed-client
	cp -r runs/flags-speed-client/client tasks/flags/speed-client

flags-size-client: setup
	$(BIN)/supersonic search flags --objective size --client tasks/flags/size-client --out runs/flags-size-client \
	    --states Features,Actionhistory --algorithms PPO,Regression --folds 2 \
	    --survey 5000 --training 170 --validation 30 --evals 0
	rm -rf tasks/flags/size-client
	cp -r runs/flags-size-client/client tasks/flags/size-client

protocol: $(READY)
	$(BIN)/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. supersonic/protocol/task.proto
