"""A stand-in for the CUDA driver that executes PTX text with NumPy, and reports what a GPU would let pass.

    driver_api.py       the driver's C functions
    parser.py           text to functions and instructions
    inlining.py         a kernel and the functions that it calls, as one list of instructions
    program.py          instructions to basic blocks of steps
    steps.py            what an instruction does to registers; an unknown one is refused here
    scalars.py          what each arithmetic instruction computes
    accesses.py         loads, stores and atomics
    warps.py            shuffles, votes, barriers and fences
    machine.py          runs the blocks for thousands of threads at once, and lets them diverge
    threads.py          the registers of threads that are at one place
    address_spaces.py   addresses, bounds, and which bytes were ever written
    races.py            which accesses are ordered

Threads run in lockstep and launches finish before they return, so this shows nothing about speed or about the order
of streams, and a thread that spins until another makes progress spins for ever.
"""

from .driver_api import Emulator

__all__ = ["Emulator"]
