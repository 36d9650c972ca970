# Every target but `gpu` sets up what it needs. The peers are large, so they get an environment of their own.
PYTHON ?= python3
VENV := .venv
PEERS := .venv-bench
PYMC := .venv-pymc
KERAS := .venv-keras
# As an installation would. Under PYTHONDONTWRITEBYTECODE, each of hundreds of processes would parse the source again.
BYTECODE := -m compileall -q tensorc tests benchmarks tools

.PHONY: test test-long test-pymc test-theano-libraries demo lint bench kernels gpu fuzz fuzz-python fuzz-transformations clean

test: $(VENV)/has-examples $(VENV)/has-test
	$(VENV)/bin/python $(BYTECODE)
	$(VENV)/bin/python -m pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

test-long:
	$(MAKE) test ARGS='-m long $(ARGS)'

test-pymc: $(PYMC)/has-test-pymc
	$(PYMC)/bin/python -m pytest tests/pytensor $(ARGS)

# Only Lasagne's source archive has its tests. Their settings are for plugins of 2015, and are left out.
test-theano-libraries: $(KERAS)/has-test-keras
	$(KERAS)/bin/python -m pytest -p tests.theano.installed tests/theano/keras_models.py
	$(KERAS)/bin/python -m pip download --quiet --no-deps --no-binary Lasagne --dest $(KERAS) Lasagne==0.1
	tar -xzf $(KERAS)/Lasagne-0.1.tar.gz -C $(KERAS)
	cd $(KERAS)/Lasagne-0.1 && PYTHONPATH="$(CURDIR)" ../bin/python -m pytest -p tests.theano.installed -q \
		-c /dev/null --rootdir . --confcutdir lasagne/tests lasagne/tests

demo: $(VENV)/has-examples
	$(VENV)/bin/python examples/digits.py $(ARGS)

lint: $(VENV)/has-lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

bench: $(PEERS)/has-bench
	$(PEERS)/bin/python $(BYTECODE)
	$(PEERS)/bin/python -m benchmarks.run $(ARGS)

kernels: $(VENV)/has-examples
	$(VENV)/bin/python -m benchmarks.kernels $(ARGS)

# A GPU machine has its own builds of the peers, and often no network, so this uses what is there.
gpu:
	TENSORC_CUDA_EMULATOR=0 $(PYTHON) -m benchmarks.gpu $(ARGS)

fuzz: $(VENV)/has-test
	$(VENV)/bin/python -m tests.fuzz $(ARGS)

fuzz-python: $(VENV)/has-test
	$(VENV)/bin/python -m tests.fuzz_python $(ARGS)

fuzz-transformations: $(VENV)/has-test
	$(VENV)/bin/python -m tests.fuzz.transformations $(ARGS)

clean:
	rm -rf $(VENV) $(PEERS) $(PYMC) $(KERAS) build dist *.egg-info

$(VENV)/pyvenv.cfg $(PEERS)/pyvenv.cfg $(PYMC)/pyvenv.cfg $(KERAS)/pyvenv.cfg:
	$(PYTHON) -m venv $(@D)

# has-EXTRA records that an extra of pyproject.toml is installed.
$(VENV)/has-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(VENV)/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(PEERS)/has-bench: pyproject.toml | $(PEERS)/pyvenv.cfg
	$(PEERS)/bin/python -m pip install --quiet --editable '.[bench,examples]'
	touch $@

$(PYMC)/has-test-pymc $(KERAS)/has-test-keras: pyproject.toml
	$(MAKE) $(@D)/pyvenv.cfg
	$(@D)/bin/python -m pip install --quiet --editable '.[$(@F:has-%=%)]'
	touch $@

.NOTPARALLEL:
