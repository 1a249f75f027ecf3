"""Plans as C headers, judged by the compilers."""

import csv
import os
import subprocess
from pathlib import Path

import pytest

TENPOOL = os.environ["TENPOOL"]
AWKWARD = Path(__file__).parent / "samples/awkward-names.csv"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
COMPILERS = [["cc", "-std=c99", "-x", "c"], ["c++", "-std=c++11", "-x", "c++"]]


def plan(problem, output, *options):
    subprocess.run([TENPOOL, "plan", problem, "--output", output, *options], check=True)


def printed(compiler, header, statements):
    source = f'#include <stdio.h>\n#include "{header}"\n#include "{header}"\n'
    source += '#define SHOW(n) printf("%llu ", (unsigned long long)(n))\n'
    source += f"int main(void) {{ {statements} return 0; }}\n"
    program = header.with_suffix(".out")
    subprocess.run([*compiler, *STRICT, "-fsyntax-only", header], check=True)
    subprocess.run([*compiler, *STRICT, "-", "-o", program], input=source.encode(), check=True)
    return [int(number) for number in subprocess.check_output([program]).split()]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_header_holds_the_plan_whatever_the_buffers_are_called(compiler, tmp_path):
    plan(AWKWARD, tmp_path / "plan.h")
    plan(AWKWARD, tmp_path / "plan.csv")
    with open(tmp_path / "plan.csv", newline="") as file:
        offsets = [int(row["offset"]) for row in csv.DictReader(file)]
    statements = """
        static char arena[PLAN_ARENA_BYTES];
        const size_t offsets[PLAN_BUFFER_COUNT] = PLAN_OFFSETS;
        SHOW(sizeof arena); SHOW(PLAN_SIZE_CONV_1_OUT); SHOW(PLAN_OFFSET_A_B_5);
        for (size_t i = 0; i < PLAN_BUFFER_COUNT; i++) SHOW(offsets[i]);
    """
    assert printed(compiler, tmp_path / "plan.h", statements) == [78, 1, offsets[5], *offsets]


@pytest.mark.parametrize("compiler", COMPILERS)
def test_a_header_has_each_memory_and_sizes_past_32_bits(compiler, tmp_path):
    problem, header = tmp_path / "in.csv", tmp_path / "2nd model.H"
    problem.write_text(f"id,lower,upper,size,alignment\nsmall,0,1,8,24\nhuge,0,1,{5 << 30},1\n")
    plan(problem, header, "--memory", "fast ram=16", "--memory", "dram")
    names = ["ARENA_BYTES_FAST_RAM", "ARENA_BYTES_DRAM", "MEMORY_HUGE", "ARENA_ALIGNMENT"]
    statements = "".join(f"SHOW(PLAN_2ND_MODEL_{name});" for name in names)
    assert printed(compiler, header, statements) == [8, 5 << 30, 1, 8]


def test_a_header_of_no_buffers_compiles(tmp_path):
    (tmp_path / "in.csv").write_text("id,lower,upper,size\n")
    plan(tmp_path / "in.csv", tmp_path / "plan.h")
    statements = "const int sizes[] = PLAN_SIZES; SHOW(PLAN_BUFFER_COUNT + sizes[0]);"
    assert printed(COMPILERS[0], tmp_path / "plan.h", statements) == [0]
