"""Puts stubs of NVIDIA's libraries where PyTorch's own libraries look for them first, by their RPATH.

Every function of a stub aborts. So the tests fail if the simulator does not take the place of the runtime,
cuBLAS or cuDNN, or if one of the others is ever called.
"""

import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

NVIDIAS = re.compile(r"lib(cu|nv|nccl)")
UNVERSIONED = {"cuFile": "libcufile", "cusparseLt": "libcusparseLt", "nccl": "libnccl", "nvshmem": "libnvshmem", "nvtx": "libnvToolsExt"}


def read_elf(option: str, library: Path) -> str:
    return subprocess.run(["readelf", "--wide", option, library], capture_output=True, text=True, check=True).stdout


def imports(library: Path) -> dict[str, set[tuple[str, str]]]:
    """For each of NVIDIA's libraries that it needs, the symbols and their versions."""
    needed = [name for name in re.findall(r"\(NEEDED\).*\[(.*)\]", read_elf("--dynamic", library)) if NVIDIAS.match(name)]
    file_of_version = {}
    for entry in read_elf("--version-info", library).split("File: ")[1:]:
        file_of_version |= {version: entry.split()[0] for version in re.findall(r"Name: (\S+)", entry)}
    found = {name: set() for name in needed if name != "libcuda.so.1"}
    for symbol, version in re.findall(r" UND (\w+)(?:@(\S+))?", read_elf("--dyn-syms", library)):
        starts = tuple(file for prefix, file in UNVERSIONED.items() if symbol.startswith(prefix))
        file = file_of_version[version] if version else next((name for name in needed if name.startswith(starts)), None)
        if file in found:
            found[file].add((symbol, version))
    return found


def write_stub(path: Path, symbols: set[tuple[str, str]]) -> None:
    source = "".join(f"void {symbol}(void) {{ __builtin_trap(); }}\n" for symbol in {symbol for symbol, _ in symbols})
    versions = defaultdict(str)
    for symbol, version in symbols:
        versions[version] += f"{symbol}; "
    with tempfile.NamedTemporaryFile("w") as script:
        script.write("".join(f"{version} {{ {names} }};\n" for version, names in versions.items() if version) or "{ *; };")
        script.flush()
        link = f"-Wl,-soname,{path.name},--version-script={script.name}"
        subprocess.run(["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", path, link], input=source, text=True, check=True)


def main(folder: Path) -> None:
    wanted = defaultdict(set)
    for library in folder.glob("lib*.so"):
        for name, symbols in imports(library).items():
            wanted[name] |= symbols
    for name, symbols in wanted.items():
        if not (folder / name).exists():
            write_stub(folder / name, symbols)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
