BIN := .venv/bin
export NO_GCE_CHECK := true

.PHONY: setup tools hooks demo docs site lint test test-all test-pythons lock

setup: .venv/installed

.venv/installed: setup.py scripts/setup.sh scripts/pythons.sh $(wildcard requirements/tfx-*.txt)
	@bash scripts/setup.sh
	@touch $@

tools: .tools/installed

.tools/installed: scripts/tools.sh requirements/kfp.txt | setup
	@bash scripts/tools.sh
	@touch $@

demo: setup
	@$(BIN)/tfattnrec demo --root runs/demo

docs: setup
	$(BIN)/python -m scripts.model_pages
	$(BIN)/python -m scripts.configuration_page

site: .tools/docs/installed
	.tools/docs/bin/mkdocs build

hooks: .tools/docs/installed
	.tools/docs/bin/pre-commit install

# These read the source without importing it, so they need not share TFX's pins.
.tools/docs/installed: requirements/docs.txt | setup
	@bash scripts/tools.sh docs
	@touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Small models spend their time building graphs, on one core each. Ordered by their number of
# tests, the pipeline's few long ones would come last and leave a core idle.
ONE_THREAD := TF_NUM_INTRAOP_THREADS=1 OMP_NUM_THREADS=1
WORKERS := -n 2 --dist loadgroup --no-loadscope-reorder
PYTEST := $(ONE_THREAD) $(BIN)/pytest $(WORKERS)

test: lint
	$(PYTEST) -m "not slow"

test-all: lint tools site
	$(PYTEST)

test-pythons: $(addprefix test-python-,3.10-oldest 3.11-newest 3.12-oldest 3.13-newest)

test-python-%:
	$(ONE_THREAD) bash scripts/core_tests.sh $* $(WORKERS)

# Keeps every pin that still fits setup.py. To upgrade one, delete its line first.
# mkdocstrings fails to highlight code with the newest pymdown-extensions.
COMPILE := .tools/uv/bin/uv pip compile --quiet --no-header --no-annotate
EXTRAS := setup.py --extra tfx --extra media --extra demo --extra dev
TFX_1_16 := --python-version 3.10 --python-platform x86_64-manylinux_2_31
TFX_1_21 := --python-version 3.13 --python-platform x86_64-manylinux_2_39
lock: setup
	$(COMPILE) $(EXTRAS) $(TFX_1_16) -o requirements/tfx-1.16.txt
	$(COMPILE) $(EXTRAS) $(TFX_1_21) -o requirements/tfx-1.21.txt
	grep '^kfp==' requirements/tfx-1.21.txt | $(COMPILE) - $(TFX_1_16) -o requirements/kfp.txt
	printf '%s\n' 'mkdocs<2' mkdocs-material mkdocstrings-python 'pymdown-extensions<11' pre-commit | \
		$(COMPILE) - --universal --python-version 3.10 -o requirements/docs.txt
	cuda=$$($(COMPILE) setup.py --extra gpu $(TFX_1_21) -c requirements/tfx-1.21.txt \
		-c requirements/cuda.txt) && echo "$$cuda" | grep '^nvidia-' >requirements/cuda.txt
