# Each target sets up what it needs in .venv.
PYTHON ?= python$(shell cat .python-version)
WHEEL_PYTHON ?= python3.15
BIN = .venv/bin
SHARED ?= ../shared
SCENES ?= /tmp/gpuspk-scenes
MEETINGS ?= /tmp/gpuspk-meetings

# Tests and benchmarks read the pretrained models from GPUSPK_MODELS, or else from a folder that is filled here.
ifndef GPUSPK_MODELS
test bench: export GPUSPK_MODELS = $(CURDIR)/.venv/models
FETCHED = $(if $(wildcard $(SHARED)/tools/get_models.py),.venv/.models)
endif

.PHONY: demo test lint bench wheel-check

demo: .venv/.product
	$(BIN)/gpuspk demo

test: .venv/.test $(FETCHED)
	OMP_WAIT_POLICY=passive $(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

# The peers run at their best: nothing pins their BLAS to an older processor.
bench: .venv/.bench .venv/.torchgmm $(FETCHED) $(SCENES)/array-open/meeting.yaml $(MEETINGS)/arrays/table-8.yaml
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE GPUSPK_SCENES=$(SCENES) GPUSPK_MEETINGS=$(MEETINGS) \
		$(BIN)/pytest tests/benchmarks $(ARGS)

wheel-check:
	$(PYTHON) tools/check_wheel.py --python $(WHEEL_PYTHON)

$(SCENES)/array-open/meeting.yaml: | .venv/.bench
	$(BIN)/python $(SHARED)/tools/make_scenes.py $(SCENES) --seed 201

$(MEETINGS)/arrays/table-8.yaml: | .venv/.bench
	$(BIN)/python $(SHARED)/tools/make_meetings.py $(MEETINGS) --seed 201

# A .venv of another Python lacks this program, and is made anew.
INTERPRETER = $(BIN)/$(notdir $(PYTHON))
$(INTERPRETER):
	$(PYTHON) -m venv --clear .venv

.venv/.product: pyproject.toml .python-version | $(INTERPRETER)
	$(BIN)/pip install -e .
	touch $@

.venv/.test .venv/.bench: .venv/.%: pyproject.toml .python-version | $(INTERPRETER)
	$(BIN)/pip install -e ".[$*]"
	touch $@ .venv/.product

# It declares Python 3.13 at most, and pip would fall back on a release that needs NumPy 1.
.venv/.torchgmm: | .venv/.bench
	$(BIN)/pip install --no-deps --ignore-requires-python torchgmm==0.1.4
	touch $@

.venv/.models: | .venv/.test
	$(BIN)/python $(SHARED)/tools/get_models.py .venv/models && touch $@ \
		|| echo "The pretrained models could not be fetched, so the tests that need them will skip."
