"""Cuts a failing program down to what makes it fail."""


def without_an_item(items):
    return (items[:k] + items[k + 1 :] for k in range(len(items)))


def without_a_statement(lines):
    """Each way to drop a statement with all that it holds, or only the header of a block."""
    for start, line in enumerate(lines):
        depth = len(line) - len(line.lstrip())
        end = next((k for k in range(start + 1, len(lines)) if not lines[k].startswith(" " * (depth + 1))), len(lines))
        yield lines[:start] + lines[end:]
        if end > start + 1:
            yield (*lines[:start], *(s[4:] for s in lines[start + 1 : end]), *lines[end:])


def shrink(program, fails, smaller):
    """Take one of `smaller(program)` for as long as `fails` holds of one."""
    while reduced := next(filter(fails, smaller(program)), None):
        program = reduced
    return program
