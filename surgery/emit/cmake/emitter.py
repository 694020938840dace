"""`--emit cmake`."""

from typing import Any

from surgery.core.base.errors import SurgeryError
from surgery.core.contract.emitters import Emission, emitter
from surgery.emit.c.names import CNames
from surgery.emit.shared.naming import quoted
from surgery.emit.shared.printing import fill, write_source


@emitter("cmake")
def emit_cmake(emission: Emission) -> dict[str, Any]:
    """`NAME.cmake`, which makes the generated C a library for a CMake project. It needs `c` too."""
    if "c" not in emission.requests:
        raise SurgeryError("--emit cmake lists the files of --emit c", "add --emit c")
    names, path = CNames(emission.program, emission.model), emission.model.with_suffix(".cmake")
    stem, library = names.source.removesuffix(".c"), f"{names.prefix}_model"
    sources, linking = [names.source], []
    tests = emission.reports.get("selftest", {}).get("files", [])
    sources += [file for file in tests if file.endswith(".c")]
    if emission.tflite_interpreter != "litert" and "tflite" in emission.requests:
        sources.append(f"{stem}_tflm.cc")
        linking = ["", fill("tflm.cmake.in", library=library)]
    text = fill(
        "library.cmake.in",
        model=quoted(emission.model.name),
        file=quoted(path.name),
        library=library,
        sources=[f'"${{CMAKE_CURRENT_LIST_DIR}}/{source}"' for source in sources],
        linking=linking,
    )
    write_source(path, text)
    return {"files": [path.name], "library": library}
