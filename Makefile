BIN := .venv/bin

.PHONY: run test lint browser bench

run: .venv/run.stamp
	@exec $(BIN)/lastlook serve $(ARGS)

# Three test processes fill two cores, so the libraries' own thread pools would only spin.
# The tests start hundreds of processes, which must not each compile the source.
test: lint browser
	$(BIN)/python -m compileall -q app worker migrations testbed
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(BIN)/pytest -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/test.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# A browser on PATH, else Debian's where we may install it, else Playwright's own.
browser: .venv/test.stamp
	@command -v chromium-headless-shell || command -v chromium || command -v chromium-browser || command -v google-chrome \
	|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium-headless-shell; } \
	|| $(BIN)/playwright install chromium

bench: .venv/test.stamp browser
	$(BIN)/python -m benchmarks $(ARGS)

.venv/run.stamp: pyproject.toml constraints.txt
	@VENV=.venv scripts/install -e ".[chem]"
	@touch $@

.venv/test.stamp: pyproject.toml constraints.txt
	@VENV=.venv scripts/install -e ".[chem,dask,dev]"
	@touch $@ .venv/run.stamp
