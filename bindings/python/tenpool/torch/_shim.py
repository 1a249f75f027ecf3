"""Builds allocator.cpp for the installed PyTorch, whose C++ interface changes with each release."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import torch

from .._errors import Error

_SOURCE = Path(__file__).with_name("allocator.cpp")


class ArenaUnavailable(Error):
    """`Arena` cannot put its allocator behind PyTorch's. `fit` does not need it."""


def load() -> ctypes.PyDLL:
    """The shim, from the cache if it has been built before."""
    if sys.platform == "win32":
        raise ArenaUnavailable("Arena does not run on Windows")
    root = Path(torch.__file__).parent
    # Conda keeps PyTorch's headers and libraries in its prefix.
    prefixes = root, Path(sys.prefix)
    command = [
        *shlex.split(os.environ.get("CXX", "c++")),
        *("-std=c++20", "-O2", "-shared", "-fPIC", str(_SOURCE)),
        f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}",
        *(f"-I{prefix / 'include'}" for prefix in prefixes),
        *(f"-L{prefix / 'lib'}" for prefix in prefixes),
        "-lc10",
    ]
    identity = repr((command, torch.__version__, torch.version.git_version, _SOURCE.read_text()))
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tenpool"
    library = cache / f"allocator-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.so"
    try:
        if not library.exists():
            cache.mkdir(parents=True, exist_ok=True)
            # Several processes may be doing this at once.
            with tempfile.TemporaryDirectory(dir=cache) as folder:
                built = Path(folder) / library.name
                subprocess.run([*command, "-o", built], check=True, capture_output=True)
                built.replace(library)
        return ctypes.PyDLL(str(library))
    except (OSError, subprocess.CalledProcessError) as error:
        output = getattr(error, "stderr", b"").decode(errors="replace")[-2000:]
        raise ArenaUnavailable(
            f"Arena could not build its allocator for PyTorch {torch.__version__}. It needs a "
            f"C++20 compiler, as `c++` or in $CXX, and a folder to write to, {cache} or under "
            f"$XDG_CACHE_HOME.\n{output or error}"
        ) from error
