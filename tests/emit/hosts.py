"""Emits host code, and starts the product's hosts on it with the strictest compiler settings."""

import contextlib
import os
import shutil
import subprocess

import numpy as np
import pytest

from surgery import apply
from surgery.core.contract.bundle import write_bundle
from surgery.core.contract.emitters import EMITTERS, Emission, read_requests
from surgery.core.contract.manifest import Manifest
from surgery.core.files.load import from_proto
from surgery.emit.running.compiled import CHost, CSharpHost
from surgery.emit.running.hosts import Subject
from surgery.emit.running.module import PythonHost
from surgery.emit.running.toolchains import c_toolchains, csharp_toolchains
from surgery.testing import parse
from surgery.verification.executor import Executor

STRICT = ["-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic"]
SANITIZED = ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]


def emit(program, model, *requests):
    options = read_requests([*HOSTS, *requests])
    bundle = write_bundle(program, model)
    emission = Emission(program, bundle, options, [])
    for kind in options:
        EMITTERS.find(kind)(emission)
    return Subject(program, model)


def emit_whole(program, model, languages=None):
    """As for the target no-runtime."""
    options = read_requests(languages or HOSTS)
    emission = Emission(program, write_bundle(program, model), options, [], is_whole_model=True)
    for kind in options:
        EMITTERS.find(kind)(emission)
    return Subject(program, model, is_whole=True)


def written(source, folder, recipe, *requests):
    """Run a recipe on a file, with host code in every language."""
    apply(recipe, source, folder, emit=[*HOSTS, *requests], verify=False)
    bundle = Manifest.read(folder / f"{source.stem}.manifest.json").bundle(folder)
    return Subject(Executor(bundle, strict=True).program, bundle.model)


def as_tail(model):
    """A program whose tail is the whole of `model`."""
    program = from_proto(parse("body (float[1] u) => (float[1] v) { v = Neg(u) }"))
    program.tail = from_proto(model)
    return program


def build(*command):
    if not shutil.which(command[0]) and not os.environ.get("CI"):
        pytest.skip(f"{command[0]} is not installed")
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def first_of(toolchains):
    if not toolchains and not os.environ.get("CI"):
        pytest.skip("no compiler is installed")
    return toolchains[0]


def skip_without_csharp():
    first_of(csharp_toolchains([]))


HOSTS = {
    "python": PythonHost,
    "c": lambda subjects: CHost(subjects, first_of(c_toolchains([*STRICT, *SANITIZED]))),
    "csharp": lambda subjects: CSharpHost(subjects, first_of(csharp_toolchains(["-warnaserror"]))),
}


def start(language, *subjects):
    return contextlib.closing(HOSTS[language](subjects))


def assert_same(actual, expected):
    """Shapes and integers are equal, and floats agree to 1e-5 of the largest."""
    for name, want in expected.items():
        have = np.asarray(actual[name])
        assert have.shape == want.shape, name
        if want.dtype.kind == "f":
            scale = np.abs(want).max(initial=0, where=np.isfinite(want))
            np.testing.assert_allclose(have, want, rtol=0, atol=1e-5 * scale, err_msg=name)
        else:
            np.testing.assert_array_equal(have, want, err_msg=name)
