# Each target builds what it needs first. PYTHON must be 3.11 or newer.
# `bench` compares with other libraries, and with the commit AGAINST if you give one.
PYTHON ?= python3
JOBS ?= 2
SEED ?= 1
AGAINST ?=
BIN := .venv/bin
READY := .venv/.installed
PEERS := .venv-peers/.installed

.PHONY: demo maze montezuma test test-all lint bench install

demo: $(READY)
	$(BIN)/ppo-db train --env Breakout --preset quick --envs_per_process 16 --num_timesteps 3e4 --comments demo
	@echo
	@echo "That was a small run on curiosity alone. After 'source .venv/bin/activate', try:"
	@echo "  ppo-db stats runs/*                                 what the run did"
	@echo "  ppo-db report runs/* --out report.html              its curves, on one page"
	@echo "  ppo-db train --preset quick                         a rising score, in minutes"
	@echo "  mpiexec -n 2 ppo-db train --env MontezumaRevenge    the full agent, on two ranks"

maze: $(READY)
	$(BIN)/ppo-db sweep noisy-tv --games Maze-TV --bonuses none,icm,rnd,db-episodic --seeds 1 --jobs $(JOBS) --out runs/noisy-tv
	$(BIN)/ppo-db plot runs/noisy-tv/Maze-TV --visits --out runs/maze.png

# If it is interrupted, it goes on where it stopped.
montezuma: OUT = runs/montezuma-$(SEED)
montezuma: $(READY)
	$(BIN)/ppo-db explore --env MontezumaRevenge --num_timesteps 4e5 --seed $(SEED) --out $(OUT)/search --resume
	$(BIN)/ppo-db train --route $(OUT)/search --seed $(SEED) --out $(OUT)/policy --resume
	$(BIN)/ppo-db plot $(OUT)/search --visits --out $(OUT)/rooms.png
	$(BIN)/ppo-db video $(OUT)/policy --steps 1200 --out $(OUT)/policy.gif --overwrite
	$(BIN)/ppo-db stats $(OUT)/policy --by-method

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-all: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal -m ''

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY) $(PEERS)
	$(if $(AGAINST),$(BIN)/python scripts/bench_against.py $(AGAINST))
	$(BIN)/python scripts/bench.py --peers .venv-peers/bin/python

install: $(READY)

$(READY): requirements.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.txt --editable .
	touch $@

$(PEERS): scripts/peers-requirements.txt
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@
