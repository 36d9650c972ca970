"""Python and NumPy to IR, and the guards that say when that IR applies. Start at `tracing.py`.

Each package imports only from the lines above its own:

    calltime/             Python that runs during a call
    trace/                one trace: the builder, facts about sizes, regions, storages
    arrays/               traced arrays and scalars
    library/, model/      NumPy for traced values; stand-ins for Python's other objects
    control/, capture/    branches and loops; what is read from outside, or changed there
    evaluator/            runs syntax trees

`specs.py`, `functional.py` and `hosts.py` hold public names. Pickles name them, so they cannot move.
"""

from .._deferred import defer

defer(__name__, "growing")
