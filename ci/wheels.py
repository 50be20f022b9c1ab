"""Builds the wheels for Linux and Windows into dist/, audits them, and tests each away from the checkout.

Run it on x86-64 Debian or Ubuntu with micromamba on the path. What it installs goes in build/wheels, apart from
QEMU and Wine, which come from apt. Zig's Clang compiles for every target. Other arguments go to pytest.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "wheels"
TOOLS = WORK / "tools"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
OLDEST_PYTHON = "3.11"
DEBIAN_PACKAGES = ["qemu-user", "libc6-arm64-cross", "libstdc++6-arm64-cross", "wine", "wine64"]
WINE = {"WINEPREFIX": str(WORK / "wine"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml=;ucrtbase=n,b"}


@dataclass
class Target:
    triple: str  # Zig's name for it
    conda: str
    tags: list[str]  # of the dependencies' wheels that run on it

    @property
    def cpu(self):
        return self.triple.partition("-")[0]

    @property
    def windows(self):
        return "windows" in self.triple


def manylinux(cpu):
    return [f"manylinux_2_{glibc}_{cpu}" for glibc in range(17, 35)] + [f"manylinux2014_{cpu}"]


TARGETS = {
    "linux-x86_64": Target("x86_64-linux-gnu.2.17", "linux-64", manylinux("x86_64")),
    "linux-aarch64": Target("aarch64-linux-gnu.2.17", "linux-aarch64", manylinux("aarch64")),
    "win-amd64": Target("x86_64-windows-gnu", "win-64", ["win_amd64"]),
}

# Polars needs AVX2.
WITHOUT_POLARS = [f"--ignore=tests/{path}" for path in ("contract/test_inputs.py", "contract/test_protocol.py", "plot")]

# For each wheel: a Python, what runs it, and pytest's options. QEMU is too slow for all the tests.
RUNS = {
    "linux-x86_64": [
        ("3.11", [], ["--quick"]),
        ("3.12", [], ["--quick"]),
        ("3.13", [], []),
        ("3.11", ["qemu-x86_64", "-cpu", "Nehalem"], ["--quick", *WITHOUT_POLARS]),
    ],
    "linux-aarch64": [("3.11", ["qemu-aarch64", "-cpu", "cortex-a72", "-L", "/usr/aarch64-linux-gnu"], ["--quick"])],
    "win-amd64": [("3.11", ["wine"], ["--ignore", "tests/distributed/test_cluster.py"])],  # Dask's workers hang there
}


def run(*command, cwd=ROOT, **environment):
    print("+", *command, flush=True)
    path = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}"
    # Under Wine, Python can use pipes as its standard streams, but not files.
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=cwd, env=os.environ | {"PATH": path} | environment, **streams) as process:
        process.stdin.close()
        for line in process.stdout:
            print(line.decode(errors="replace"), end="", flush=True)
    if process.returncode:
        sys.exit(f"{command[0]} failed.")


def install_tools():
    if subprocess.run(["dpkg", "-s", *DEBIAN_PACKAGES], capture_output=True).returncode:
        apt = ["sudo", "apt-get"] if os.getuid() else ["apt-get"]
        run(*apt, "update")
        run(*apt, "install", "-y", "--no-install-recommends", *DEBIAN_PACKAGES)
    if not TOOLS.exists():
        run(sys.executable, "-m", "venv", TOOLS)
    tools = ["abi3audit", "auditwheel", "build", "ninja", "patchelf", "ziglang==0.17.*"]
    run("pip", "install", "-q", *tools, *PROJECT["build-system"]["requires"])


def python_for(target, version):
    """Return the folder of that Python for the target."""
    folder = WORK / f"python-{version}-{target.conda}"
    if not folder.exists():
        wanted = ["--platform", target.conda, f"python={version}"]
        run("micromamba", "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge", *wanted)
    return folder


def describe_python(name, target):
    """Return what meson needs to know of the target's Python, as PEP 739 lays it out."""
    folder = python_for(target, OLDEST_PYTHON)
    suffix = ".pyd" if target.windows else ".abi3.so"
    library = {"dynamic": str(folder / "libs/python311.lib"), "dynamic-stableabi": str(folder / "libs/python3.lib")}
    return {
        "schema_version": "1.0",
        "base_prefix": str(folder),
        "platform": name,
        "language": {"version": OLDEST_PYTHON},
        "implementation": {"name": "cpython"},
        "abi": {"flags": [], "extension_suffix": suffix, "stable_abi_suffix": suffix},
        "libpython": {"link_extensions": target.windows} | (library if target.windows else {}),
        "c_api": {"headers": str(folder / ("include" if target.windows else f"include/python{OLDEST_PYTHON}"))},
    }


def write_cross_file(name, target, folder):
    (folder / "python.json").write_text(json.dumps(describe_python(name, target)))
    zig = str(next(TOOLS.glob("lib/*/site-packages/ziglang/zig")))
    (folder / "cross.ini").write_text(f"""
[binaries]
cpp = {[zig, "c++", "-target", target.triple]}
ar = {[zig, "ar"]}
cython = 'cython'
[host_machine]
system = '{"windows" if target.windows else "linux"}'
cpu_family = '{target.cpu}'
cpu = '{target.cpu}'
endian = 'little'
[properties]
needs_exe_wrapper = true
[built-in options]
cpp_args = ['-g0']
cpp_link_args = ['-s']
python.build_config = '{folder / "python.json"}'
""")
    return folder / "cross.ini"


def build(name, target):
    """Return the audited wheel, in dist/."""
    folder = WORK / name
    folder.mkdir(exist_ok=True)
    options = [f"-Csetup-args=--cross-file={write_cross_file(name, target, folder)}", f"-Cbuild-dir={folder / 'build'}"]
    with tempfile.TemporaryDirectory() as scratch:
        built, repaired = Path(scratch, "built"), Path(scratch, "repaired")
        run("pyproject-build", "--wheel", "--no-isolation", "-o", built, *options, _PYTHON_HOST_PLATFORM=name)
        if not target.windows:
            run("auditwheel", "repair", "-w", repaired, *built.iterdir())
        (wheel,) = (built if target.windows else repaired).iterdir()
        run("abi3audit", "--strict", "--summary", wheel)
        (ROOT / "dist").mkdir(exist_ok=True)
        return Path(shutil.copy(wheel, ROOT / "dist"))


def install(wheel, target, version):
    """Put the wheel and what the tests need into a Python of the target, and return its executable."""
    folder = python_for(target, version)
    packages = folder / ("Lib" if target.windows else f"lib/python{version}") / "site-packages"
    options = ["--target", packages, "--python-version", version, "--only-binary", ":all:", "--upgrade"]
    options += [f"--platform={tag}" for tag in target.tags]
    needs = str(PROJECT["project"]["dependencies"] + PROJECT["project"]["optional-dependencies"]["test"])
    if not (stamp := packages / "needs.txt").exists() or stamp.read_text() != needs:
        # pip reads the dependencies' conditions as for this machine, so it misses Windows's own.
        run("pip", "install", "-q", *options, f"{wheel}[test]", *["colorama", "tzdata"] * target.windows)
        stamp.write_text(needs)
    run("pip", "install", "-q", *options, "--no-deps", wheel)
    return folder / ("python.exe" if target.windows else "bin/python")


def prepare_wine(folder):
    """Wine 8 lacks the library from which Rust's, and so Polars's, random bytes come."""
    run("winecfg", "-v", "win10", **WINE)
    (folder / "random.c").write_text("""
        unsigned char SystemFunction036(void* bytes, unsigned long count);
        __declspec(dllexport) int ProcessPrng(void* bytes, __SIZE_TYPE__ count) {
            return SystemFunction036(bytes, count);
        }
    """)
    options = ["-target", "x86_64-windows-gnu", "-shared", "-ladvapi32", "-o", "bcryptprimitives.dll"]
    run("python", "-m", "ziglang", "cc", "random.c", *options, cwd=folder)


def test(python, runner, options):
    if "wine" in runner:
        prepare_wine(python.parent)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(ROOT / "tests", Path(folder, "tests"))
        shutil.copy(ROOT / "pyproject.toml", folder)
        run(*runner, python, "-m", "pytest", "-q", *options, cwd=folder, **WINE)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=TARGETS, help="one target, not all")
    parser.add_argument("--no-tests", action="store_true", help="only build and audit")
    arguments, for_pytest = parser.parse_known_args()
    WORK.mkdir(parents=True, exist_ok=True)
    install_tools()
    for name in [arguments.only] if arguments.only else TARGETS:
        wheel = build(name, TARGETS[name])
        for version, runner, options in [] if arguments.no_tests else RUNS[name]:
            test(install(wheel, TARGETS[name], version), runner, options + for_pytest)


if __name__ == "__main__":
    main()
