"""Writes programs in the shapes that loop transformations look for, and just beside them, where they must not act.

In a template, `<a|b>` is one of its alternatives, and `{name}` is drawn once for the whole template. Results do not
depend on the order of a sum: integers wrap, and floats are summed only while they are small whole numbers.
"""

import random
import re
import textwrap
import warnings

import numpy as np

from tests.fuzz.machines import Machine
from tests.fuzz.programs import Program

INTEGERS, FLOATS = ["i8", "i8", "i4", "i4", "i2", "u1"], ["f8", "f8", "f8", "f4", "f4", "f4", "c16"]
ARRAYS = {
    "a": "n, m", "b": "n, m", "c": "m, n", "s": "n, n", "x": "n", "y": "m", "line": "n * m", "tall": "4 * n + 12, m",
    "cube": "n, {w}, m", "other": "n, {w}, m", "hyper": "2, 3, n, m",
}  # fmt: skip
INDICES = {
    "k": "int(rng.integers(<2|7|40>))",
    "idx": "<rng.integers(-n, n, n)|rng.integers(0, n, n)|rng.permutation(n)|rng.integers(0, min(n, 3), n)>",
    "jdx": "rng.integers(0, n, n)",
    "many": "rng.integers(<0|-n>, n, n * m).astype('<i8|i8|i4>')",
}
# What a `{name}` may be.
DRAWN = {
    "op": "=|=|+=|+=|-=|*=", "fn": "add|add|subtract|maximum|minimum|multiply", "fold": "sum|sum|max|min",
    "T": "a|a|line|cube|tall|x", "G": "a|a|a|cube|line", "p": "1|2|2|3|4", "q": "0|0|1|2|3", "r": "1|1|2|3",
    "near": "- 1|- 1|+ 0|+ 1|- 2|+ 2", "steps": "k|k|5|19", "far": "1|2|17|20",
}  # fmt: skip

WINDOWS = """
for t in range(len(cube)):
    tall[{p} * t + {q} : {p} * t + {q} + {w}] {op} <cube[t]|cube[t]|cube[t] * 2|cube[t] + y|cube[t, ::-1]|t % 5>
--
for t in <range(len(cube))|range(len(cube) - 1, -1, -1)>:
    tall[jdx[t] : jdx[t] + {w}] {op} cube[t]<| + other[t]>
--
for t in range(len(cube)):
    cube[t] <=|+=> tall[{p} * t : {p} * t + {w}]
    <tall[{p} * t + {q}] += cube[t, 0]|tall[t : t + {w}] = cube[t]|pass>
--
for t in range(len(a) // {p} - 1):
    line[{p} * t : {p} * t + len(y)] {op} a[t]
--
np.{fn}.at(tall, {p} * np.arange(len(cube))[:, None] + np.arange({w}), cube)
--
r0 = np.lib.stride_tricks.sliding_window_view({T}, 2, <0|-1>).{fold}(-1)
"""
OVERLAPS = """
{T}[{r}:] {op} {T}[:-{r}]<| * 2| + 1>
--
{T}[:-{r}] {op} {T}[{r}:]<| * 2| - {T}[:-{r}]>
--
{T}[{r}:-{r}] {op} {T}[: -2 * {r}] - {T}[2 * {r} :]<| + {T}[{r}:-{r}]>
--
a[1:-1, 1:-1] {op} a[:-2, 1:-1] + a[2:, 1:-1] - a[1:-1, :-2] + a[<1:-1|2:>, 2:]
--
np.{fn}.at({T}, slice({r}, None), {T}[:-{r}]<| * 2>)
--
np.{fn}.at({T}, slice({r}, -{r}), {T}[2 * {r} :] + {T}[: -2 * {r}])
--
r0 = inc_subtensor(r0 := {T} * 2, np.s_[:-{r}], r0[{r}:] + 1)
--
{T}[...] = <inc|set>_subtensor({T}, np.s_[{r}:], {T}[:-{r}] * 2)
--
{T}[{r}:][{T}[:-{r}].real <!=|==> 1] <= 3|+= 1>
--
np.add({T}[{r}:], {T}[:-{r}], out={T}[{r}:], where=<{T}[:-{r}]|{T}[{r}:]> != 2)
"""
ROW_MOVES = """
a[{far}:, <:|1:>] <=|+=> a[:-{far}, <:|:-1>] + <1|y[0]>
--
<tall|cube>[:-{far}] <=|-=> <tall|cube>[{far}:]<| * 2>
--
a[:-{far}] <=|-=> a[{far}:, <:|:|::-1>] + a[:-{far}]
--
tall[k + 1 : k + 1 + len(a)] {op} tall[: len(a)] + a
"""
SCATTERS = """
a[idx] {op} <b|b|b[idx]|a[jdx]|y|b * 2 + a[idx]>
--
np.{fn}.at(a, idx, <b|b * y|a>)
--
<cube[idx] {op} other|np.{fn}.at(cube, idx, other)|cube[idx, 1] {op} b|cube[idx, 1:] {op} other[:, :-1]>
--
r0 = a[idx]
b[idx] += r0 * <r0|2>
a[<idx|idx|jdx>] -= b[idx] + <r0|1>
--
cube[idx] += other * other
tall[idx] <-=|=> cube[idx, 0] + b
--
for i in range(len(jdx)):
    a[<jdx[i]|jdx[i]|i // 2|i * i % len(a)>] {op} <b[i]|b[i] + a[jdx[i]]|a[i]|a[jdx[i] - 1]>
--
r0 = np.zeros_like(a)
np.add.at(r0, idx, b)
a[idx] <+=|=> <r0[idx]|b>
"""
SWEEPS = """
for i in <range(2, len(a) - 2)|range(2, len(a) - 2)|range(len(a) - 3, 1, -1)>:
    for j in <range(2, a.shape[1] - 2)|range(2, a.shape[1] - 2)|range(a.shape[1] - 3, 1, -1)>:
        a[i, j] = a[i <- 1|+ 1|- 2>, j <+ 0|{near}>] - a[i, j <- 1|+ 1>] * (b[i, j] == 1) + <b[i, j]|1|x[i]>
--
for i in range(1, len(a)):
    for j in range(1, a.shape[1]):
        a[i, j] = a[i - 1, j - 1] + 1 if b[i, j] == 1 else <a[i - 1, j]|-a[i, j - 1]>
        <b[i, j] = a[i, j - 1]|b[i - 1, j] = a[i, j - 1]|a[i, j] += a[i, j - 1] == 0|a[i, j] -= a[i, j - 1] == 1>
--
for j in range(2, a.shape[1] - 2):
    for i in range(1, len(a) - 1):
        a[i, j] = a[i - 1, j] * (b[i, j] != 0) - a[i <- 1|+ 0|+ 1>, j {near}]
"""
CHAINS = """
r0 = <np.cumsum(<a|tall|cube>, -1)|np.cumsum(a * b, 1) + a|np.cumsum(a[:, ::-1], 1)|np.cumsum(a, <0|1>, a.dtype)>
--
for i in range(len(a)):
    for j in <range(2, a.shape[1] - 2)|range(a.shape[1] - 3, 1, -1)>:
        a[i, j] = b[i, j] - a[i, j <- 1|+ 1|- 2>]
"""
ACCUMULATIONS = """
for i in range(len(a)):
    for j in range(<a.shape[1]|i % a.shape[1]|jdx[i] % a.shape[1]>):
        <x[i]|x[i]|x[0]|x[jdx[i]]|b[i, 0]> <+=|-=> a[i, j]<| + b[i, j]| + (x[0] == 1)>
--
for i in range(len(x)):
    left = jdx[i]
    while left:
        left //= 2
        x[i] += <1|s[i, left]>
"""
# Only for integers, since each step sums what the last ones wrote.
SUBSTITUTIONS = """
for j in range(<0|0|1>, len(x)):
    <x[j]|x[j]|x[j]|x[j // 2]|s[j, j]> = x[j] - <s[j, :j] @ x[:j]|s[:j, j] @ x[:j]|(s[j, :j] * s[j, :j]).sum()>
--
for j in range(len(x) - 1, -1, -1):
    x[j] -= s[j, j + 1 : len(x)] @ x[j + 1 :]
--
for j in range(1, len(x)):
    x[j] = (x[:j] + s[j, :j]).<max|min>()
--
for j in range(a.shape[1]):
    for i in range(len(a)):
        a[i, j] -= <s[i, :i] @ a[:i, j]|s[i, :i] @ b[:i, j]>
"""
STENCILS = """
r0 = {G}.copy()
for t in range({steps}):
    r0[{r}:-{r}] = {G}[: -2 * {r}] - {G}[2 * {r} :] * (r0[{r}:-{r}] == 1)<| + t % 3>
    <pass|pass|r0[0] = t % 4|r0[-1] = r0[-2]|r0[0] = r0[-2]>
    {G}, r0 = r0, {G}
--
for t in range({steps}):
    b[1:-1, 1:-1] = a[:-2, 1:-1] - a[2:, 1:-1] * (a[1:-1, :-2] == a[1:-1, 2:])
    a[1:-1, 1:-1] = b[<:-2|1:-1>, 1:-1] - b[2:, <1:-1|2:>] * (b[1:-1, :-2] == 0)
--
r0, r1 = {G} * 2, {G} + 1
for t in range({steps}):
    <r0[0] = t % 5|pass>
    r0[1:] -= r1[1:] == r1[:-1]
    r1[:-{r}] += r0[{r}:] != r0[:-{r}]
--
r0, r1, r2 = {G}.copy(), {G} * 2, np.zeros_like({G})
for t in range({steps}):
    r2[2:-1] = r1[:-3] * (r1[3:] != 1) - r0[2:-1]
    r0, r1, r2 = r1, r2, r0
"""
PRODUCTS = """
r0 = <a @ c|a.T @ b|a @ b.T|c @ s|cube @ c|a[::-1] @ c[:, ::2]|s.T @ tall[: len(s)]><|| + 1| * 2>
--
r0 = <a[:, :5].T @ b[:, :7]|tall[:, :6].T @ tall[:, 1:9]|np.einsum('nwm,nvm->wv', cube, other)>
--
r0 = np.einsum(<'nwm,nvm->nwv'|'nwm,kwm->nk'|'nwm,nwk->mk'>, cube, other)
--
r0 = (<(a[:, None] - b) * (a[:, None] - b)|a[:, None] * b|a[:, None] + c.T>).{fold}(-1)
--
<s {op} a @ c|a {op} s @ b|a[...] = s @ a|s[1:] = a[:-1] @ c>
--
r0 = np.einsum('ijk,lk->lij', np.lib.stride_tricks.sliding_window_view(a, {w}, 1), other[:, :, 0])
--
for i in range(len(s)):
    for j in range(<len(s)|i>):
        s[i, j] <=|+=> a[<i|i|jdx[i]>] @ <c[:, j]|b[j]>
--
<r0 =|x {op}|c[0] {op}|r0 = b[:, 0] +> <a @ c[:, -1]|(a * c[:, 0]).{fold}(1)|b @ line[::-len(x)]|a @ line[:: len(x)]>
--
<a|b[1:]> {op} c[:, 0] * y
--
h = min(a.shape) // <2|3>
a[h:, h:] {op} a[h:, :h] @ a[:h, h:]
--
h = <jdx[0]|jdx[-1] + 1>
x[h:] <=|+=> <x[:-h]|x[:-h] + x[h:]|x[-h:][:1]>
"""
FOLDS = """
r0 = <{G}|tall|tall|(a * b)|hyper>.{fold}(<0|0|0|-1|None>)<| + 1>
--
r0 = <x @ a|y @ c|a @ y|(tall * y).sum(0) * y>
--
for j in range(len(y)):
    y[j] <=|+=> <tall[:, j]|(tall[:, j] * tall[:, j])|tall[::2, j]|a[:, j]>.{fold}()
--
r0 = (a * b + 1).cumsum(0)[-1] * 2
r1 = (a - b * r0).cumsum(0)[-1]
--
r0 = <(line + 1).sum()|(tall - y).sum()|(cube + other).sum((0, 2))>
"""
ROW_PASSES = """
moved = (a - a.{fold}(1, keepdims=True) == 0) * b + 1
r0 = moved <+|*> moved.{fold}(1, keepdims=True)
--
moved = a * b + (a == b) * 3
<r0|a[...]|b[...]> = (moved - moved.{fold}(1, keepdims=True)) * (moved == moved.max(1, keepdims=True))
--
moved = (cube == cube.max(-1, keepdims=True)) * other + cube
r0 = moved - moved.{fold}(-1, keepdims=True)
"""
TRANSPOSES = """
<r0 = a + c.T|r0 = np.ascontiguousarray(c.T)|a {op} c.T|s {op} s.T|r0 = cube.transpose(2, 1, 0).copy()>
--
<r0 = c.T * b - a|b[...] = c.T + 1|r0 = hyper.mT + c>
"""
REARRANGEMENTS = """
r0 = <{G}|y>.repeat(<2|2|3|5>, -1)<| + 1>
--
r0 = np.full((len(a), {p} * a.shape[1]), 3, a.dtype)
r0[:, {q} % {p} :: {p}] <=|=|=|+=> a
--
r0 = np.zeros((2 * len(a), 2 * a.shape[1]), a.dtype)
r0[<0|1>::2, <0|1>::2] = a
--
r0 = <np.pad({G}, {r})|np.pad(a, (({q}, 0), (1, {r})), 'edge')|np.roll(a, k, <0|1>)|np.concatenate([a, b], <0|1>)>
--
r0 = np.zeros_like(s)
r0[np.arange(len(s)), idx] = 1
"""
BATCHES = """
r0 = <hyper[..., 1:] + a[:, :-1]|hyper[:, :, ::2] * y|hyper[::-1, 1:] - b * y|cube[:, :3].sum(1)>
--
<hyper[..., 1:] {op} a[:, :-1]|hyper[:, ::2] {op} y|r0 = cube.transpose(1, 0, 2)[..., 1:] + b[:, 1:]>
"""
GATHERS = """
r0 = x[many]<| * 2| + line>
--
r0 = <x[many].sum()|line[many] - x[many]|a[idx]|a[many, 0]|a[:, 0][many]|x[idx] * x>
"""
SELECTIONS = """
r0 = <np.flatnonzero({G} == 1)|tall[tall != 0]|np.argwhere(line == 2)>
--
r0 = <{G}[{G} != 1]|np.nonzero({G})[-1]|a[x != 0]|b[a == 2]>
--
{G}[{G} <==|!=> 1] <= 0|+= 2|*= 2>
--
r0 = np.<sort|argsort>({G}.real, <0|-1>, kind='stable')
--
r0 = <np.sort({G}.real, 0)|np.median({G}.real, -1)|np.partition({G}.real, 1, None)[1]|np.median({G}.real)>
--
r0 = <np.searchsorted(np.sort(x.real), {G}.real)|np.searchsorted(np.sort(many), np.sort(idx), 'right')>
--
r0 = np.isin(idx, many * <1|99>)
"""
TALLIES = """
r0 = np.bincount(many % <7|len(x)>)
--
r0 = np.ones(len(x), '<i8|i4|u1>')
np.<add|add|maximum|bitwise_xor|multiply>.at(r0, many, <r0.dtype.type(3)|many.astype(r0.dtype)>)
--
np.<add|minimum>.at(jdx, many, <1|many>)
--
r0 = np.zeros((3, 4), int)
for i in range(len(many)):
    r0[many[i] % 3, i % 4] += <1|i|r0[0, 0] % 2>
"""
REPEATS = """
for _ in '....':
    {G} <-=|+=> ({G} == {G}.{fold}()) * <2|{G}[::-1]> + 1
--
r0 = a
for _ in '....':
    r0 = (r0[:3] @ c == s[0]).sum(0)[:, None] + <a|r0|k * b>
--
for t in range(k % 3):
    for _ in '...':
        x[...] = (s @ x == s.{fold}(<0|1>)) + x[::-1]
"""
SEARCHES = """
r0 = ({G} <==|!=> <1|2|9|{G}.max()>).<any|all|argmax|argmin>(<None|None|-1|-1|0>)
--
r0 = <{G}|{G}.T|line[::-1]|tall.cumsum(0)>.<argmax|argmin>(<None|None|-1|0>)
"""
COLUMN_ORDER = """
work = <np.zeros_like(a)|a * 2|np.ones(a.shape, a.dtype)>
for j in <range(1, a.shape[1])|range(a.shape[1] - 1, 0, -1)>:
    y[j] = y[j - 1] % 3
    work[<:|1:|::-1>, j] {op} <work[:, j - 1] % 5 + y[j]|np.maximum(work[:, j - 1], work[:, j]) - 1|y[j]>
    <x[0] += work[:, j].max()|b[:, j] = work[:, j] - work[:, j - 1]|pass>
r0 = <work.sum(0)|work[:, -1] + 1|work + b|work>
--
work = np.empty_like(a, order='C')
work[:, 0] = x
for j in range(1, a.shape[1]):
    work[:, j] = work[:, j - 1] % 5 + <y[j]|work[:, j - 1].max() % 3>
    x[:] = np.maximum(x, work[<:|::-1>, j])
r0 = <work[:, -1] + 1|x * 2>
--
for i in range(len(a) - 1, -1, -1):
    y[:] = np.maximum(y - 1, a[i])
    <b[i] = y|x[i] = y.max()>
--
for i in range(len(s)):
    x[i] <=|+=> s[:, i].{fold}() <-|+> a[i].{fold}()
--
for j in range(2, a.shape[1] - 2):
    for i in range(2, len(a) - 2):
        a[i, j] {op} <a|a|b|b>[i {near}, j <-1|+0|+1|-2>] <-|+> <a[i-1, j]|b[i, j]|b[i, j]|a[i, j-1]|y[j]|x[i]|a[3, j]>
"""
CHOICES = """
for j in range(1, len(line)):
    if line[j] == <1|line[j - 1]>:
        line[j] = line[j - 1] + 1
    else:
        line[j] = <2|line[j] - 1>
--
for i in range(1, len(a)):
    for j in range(1, a.shape[1]):
        if x[i] == <y[j]|a[i, j - 1]>:
            a[i, j] = a[i - 1, <j - 1|j|j - 1|j % 3 - 1>] + 1
        else:
            a[i, <j|j|j|j - 1>] = <a[i, j - 1] - b[i, j]|b[i - 1, j]|2>
--
for t in range(<len(s)|3>):
    for i in range(len(s)):
        for j in range(len(s)):
            s[i, j] = <s[i, t] if s[t, j] == 1 else s[i, j]|s[t, j] if s[i, t] == s[t, t] else 1|s[i, t - 1]>
--
for t in range(len(x)):
    for j in range(len(x)):
        x[j] = (x[j] == x[<t|t|len(x) - 1 - t|t // 2>]) + s[t, j]
"""
COUNTERS = """
r0 = <0|0|k|2**62>
for j in range(1, len(line) - 1):
    if line[j] != line[j - 1] <and|or> line[j] == line[j + <1|1|2>]:
        r0 <+= 1|+= 1|-= 2|+= j % 3|+= r0 % 2>
r0 = np.int64(r0 % 1000)
--
r0, r1 = np.int64(k), np.int64(<0|5>)
for i in range(len(a)):
    for j in range(<a.shape[1]|i % 7>):
        r0 <+=|-=|^=|*=> <a[i, j % a.shape[1]] == 1|j|jdx[i]>
        r1 = <max|min>(r1, <jdx[i] - j|r0>)
--
at = <0|0|1|-2>
for j in range(len(x)):
    <if x[j] != 1:|if j % 3:|if True:>
        line[at] = x[j] + <1|line[at - 1]>
        at += <1|1|2|-1>
r0 = np.int64(at)
--
for i in range(1, len(x)):
    item, j = x[i], i
    while j <!= 0|!= -1|in range(1, len(x))> and x[j - 1] != item:
        x[j] = x[j - 1]
        j -= 1
    x[j] = item
--
i = j = <0|0|1|-1>
while np.less(i, len(x)) <&|and> np.<less|less|less_equal>(j, len(y)):
    if x[i] == y[j] or i % 2:
        line[i + j] = x[i]
        i += 1
    else:
        line[i + j] = y[j]
        j += <1|2>
r0 = np.int64(i - j)
--
r0 = np.zeros(<256|256|200>, int)
for i in range(len(a)):
    for j in range(a.shape[1]):
        r0[<np.uint8(jdx[i] * j % 256)|np.uint8(j % 256)|np.int8(jdx[i] % 99 - 9)>] += 1
"""
SHIFTS = """
<work = x.copy()|work = x>
for i in range(len(x)):
    for j in range(<i|i + 1|i + 1, len(x)|i, len(x)>):
        if s[i, j] > 0 and work[j] + 1 > work[i]:
            work[i] = work[j] + 1
r0 = work
--
for i in range(jdx[0], jdx[-1] + <0|3>):
    if i % 3 == k % 3:
        x[i <+ 0|- 2|+ 1>] {op} i
--
for t in range(3):
    for j in range(len(line) - <2|2|jdx[t]>):
        line[j] = line[j <+ 1|+ 2|- 1|+ jdx[t]|- jdx[t]>] - <line[j]|1|line[0]|line[-1]>
--
for t in range(<3|len(x)>):
    for j in range(len(y) - 1, <jdx[t] - 1|jdx[t] - 1|idx[t]|-1>, -1):
        y[j] = y[j <- jdx[t]|- jdx[t]|- idx[t]|- 1>] + <x[t]|(y[j] == 1)>
--
for j in range(len(x)):
    line[<j + jdx[0]|j + idx[0]|idx[0] - j|2 * j + k>] <=|+=> x[<j|j - k|j - idx[-1]>]
"""
WHILES = """
j = <0|0|1|-2|len(x)>
while j <!= len(x)|in range(len(x))>:
    x[j] += 1
    j += 1
--
j = <0|0|2|-3>
while np.<less|less|less_equal>(j, <len(x)|len(x) - 1|jdx[0]|k>):
    line[j] = <line[j] * 2|line[j - 1] + 1|j % 5>
    j += <1|1|2|3>
r0 = np.int64(j)
--
j = len(x) - 1
while np.<greater|greater_equal>(j, <0|idx[0]>):
    x[j] -= x[<j - 1|0>]
    j -= <1|2>
r0 = np.int64(j)
--
for i in range(len(a)):
    for t in range(len(b)):
        for j in range(<0|0|1>, a.shape[1]):
            a[i, j] <+=|-=|=> (s[i, t] == 1) * <b[t, j]|b[t, j]|a[t, j]|a[i, j - 1]|a[i, 0]>
--
r0 = np.<packbits({G} == 1)|packbits({G} != 2, <0|-1>, bitorder='little')>
"""
EDGES = """
r0 = {G} + np.roll({G}, <1|-1|2|-3>, -1) - np.roll({G}, <1|-2|k>, <-1|0>)
--
for i in range(1, len(a)):
    for j in range(a.shape[1]):
        v = a[i - 1, <j|j - 1|(j + 1) % a.shape[1]|max(j - 2, 0)|min(j + 1, a.shape[1] - 1)>]
        if j <!= 0|== 0|!= a.shape[1] - 1|== 1>:
            v = v - b[i, j - 1]
        a[i, j] = v
--
edge = {G}[2:] - {G}[:-2] * <2|{G}[1:-1]>
<r0|{G}[2:-2]> = edge[2:] + edge[:-2] <- edge[1:-1]|>
"""
MASKS = """
{G} += 1
low, high = {G} == 1, {G} == <1|2|3>
{G}[low] <*= -1|= 3>
{G}[<high|high|low>] <= 2|-= 2>
--
for j in range(1, len(line)):
    if line[j] == 1:
        line[<j|j|j - 1>] = 2
    if line[<j|j - 1>] <==|!=> 2:
        line[j] = x[0]
--
r0 = <np.count_nonzero({G} == 1)|({G} != 2).sum(<-1|0>)|({G} == 1).sum(dtype='i1')>
--
r0 = <cube[:, 0] * cube[:, 1]|line[:-1:2] - line[1::2]|line[:-2:3] + line[1:-1:3] * line[2::3]>
--
u, v = line[:-1:2] + line[1::2], line[:-1:2] * 2
line[:-1:2], line[1::2] = <v, u|u, v>
--
for i in range(len(a)):
    for j in range(a.shape[1]):
        if a[i, j] == <1|9>:
            <x[i]|x[i]|b[i, 0]|x[0]> += b[i, j]
            b[i, <-1|0>] -= 1
"""
TWO_PRODUCTS = """
r0, r1 = <tall @ y, tall[:, 0] @ tall|tall.sum(0), tall.sum(1)|tall[:, 0] @ tall, tall @ y|x @ a, a @ (x @ a)>
--
r0 = (tall @ y == 1)<||[::-1]> @ tall
--
<s += a @ a.T|r0 = <a @ a.T|tall @ tall.T + 1|a.T @ a|a @ a.T - s|a[1:] @ a[:-1].T|a @ a.conj().T>>
"""
FOR_ANY = (
    WINDOWS, OVERLAPS, OVERLAPS, ROW_MOVES, SCATTERS, SWEEPS, CHAINS, ACCUMULATIONS, STENCILS, PRODUCTS, PRODUCTS,
    FOLDS, ROW_PASSES, TRANSPOSES, REARRANGEMENTS, REARRANGEMENTS, BATCHES, GATHERS, SELECTIONS, TALLIES, REPEATS,
    SEARCHES, COLUMN_ORDER, CHOICES, CHOICES, COUNTERS, COUNTERS, SHIFTS, EDGES, MASKS, MASKS, TWO_PRODUCTS,
    WHILES,
)  # fmt: skip
FOR_INTEGERS = (*FOR_ANY, SUBSTITUTIONS, SUBSTITUTIONS)


class NestWriter:
    def __init__(self, seed):
        self.seed, self.random = seed, random.Random(f"nest {seed}")
        self.window = self.random.choice("23458")

    def expand(self, template):
        drawn = {name: self.random.choice(options.split("|")) for name, options in DRAWN.items()}
        while found := re.search(r"<((?:[^<>]|->)*?)(?<!-)>", template):
            template = template[: found.start()] + self.random.choice(found[1].split("|")) + template[found.end() :]
        return template.format(**drawn, w=self.window)

    def array(self, name, dtype):
        plain = f"data('{dtype}', {self.expand(ARRAYS[name])})"
        others = [f"np.asfortranarray({plain})", f"{plain}[::-1]", f"np.repeat({plain}, 2, -1)[..., ::2]"]
        return self.random.choice([plain] * 12 + others)

    def sizes(self, large):
        """Tasks run backwards in every other call. A second pair opens the sizes, and further ones come free."""
        r = self.random

        def side():
            return r.randint(130, 600) if large else r.choice([r.randint(16, 70)] * 5 + [r.randint(1, 15), 32, 33])

        later = [(side(), side()), (r.randint(1, 9), r.randint(1, 9)), (side(), side()), (side(), r.randint(1, 5))]
        return (*[(side(), side())] * 2, *(later if r.random() < 0.4 else ()))

    def propose(self):
        r = self.random
        dtype = r.choice(INTEGERS + FLOATS)
        families = r.choices(FOR_INTEGERS, k=r.choice([1, 2, 3, 3])) if dtype in INTEGERS else [r.choice(FOR_ANY)]
        parts = [self.expand(textwrap.dedent(r.choice(family.split("\n--\n"))).strip()) for family in families]
        text = "\n".join(re.sub(r"\br(\d)\b", rf"r{k}\1", part) for k, part in enumerate(parts))
        words = set(re.findall(r"\w+", text))
        arguments = [f"{name} = {self.expand(made)}" for name, made in INDICES.items() if name in words]
        arguments += [f"{name} = {self.array(name, dtype)}" for name in ARRAYS if name in words]
        results = sorted(word for word in words if re.fullmatch(r"r\d\d", word))[-2:] or ["0"]
        # Plain Python is too slow for scalar loops at the sizes that pass the real thresholds.
        large = r.random() < 0.1 and text.count("for ") < 2 and not {"many", "cube", "hyper", "None"} & words
        body, machine = tuple(text.splitlines()), Machine.draw(self.seed, lowered=not large)
        return Program(tuple(arguments), body, tuple(results), self.sizes(large), machine=machine, exact=True)

    def write(self):
        while True:
            program = self.propose()
            try:
                with warnings.catch_warnings(action="error"), np.errstate(over="ignore"):
                    program.function()(*program.inputs(0))
            except (ArithmeticError, LookupError, TypeError, ValueError, Warning):
                continue
            return program
