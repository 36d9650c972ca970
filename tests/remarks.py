"""Collects what the loop transformations say of themselves."""

import contextlib
import logging


@contextlib.contextmanager
def transformations_applied():
    """A set that fills with those that act."""
    found, logger, handler = set(), logging.getLogger("tensorc.loops"), logging.Handler()
    handler.emit = lambda record: found.add(record.transformation)
    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addHandler(handler)
    try:
        yield found
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
