"""Programs written straight in LLVM IR, so that the runtime is tested apart from the compiler."""

from tensorc import abi
from tensorc._llvm.target import host_target
from tensorc._llvm.writer import Module
from tensorc.runtime.executable import Executable, ObjectCode
from tensorc.runtime.native.words import Routine, Word
from tensorc.runtime.native_library import library
from tensorc.runtime.versions import version

MISSED = object()


class Slots(Word):
    def __getitem__(self, k):
        return Word.at(self)[k * 2]

    def __setitem__(self, k, value):
        Word.at(self)[k * 2] = value


def task(body):
    """`body(f, call, slots, k)` as a task whose `env` is the program's slots."""
    return Routine(body.__name__, [Word, Slots, Word], body)


def program(params, returned, failures=(), sites=()):
    """Decorate `main(f, call, slots)`."""

    def build(main):
        module = Module()
        Routine(abi.MAIN, [Word, Slots], main).define(module)
        compiled = abi.Compiled(str(module), params, tuple(failures), tuple(sites), optimise=False)
        code = ObjectCode.build(compiled, returned, host_target())
        return Executable(ObjectCode.from_bytes(code.to_bytes()))

    return build


def callable_for(signature, executable):
    return library().entry(lambda *args, **kwargs: MISSED, version(signature, executable))
