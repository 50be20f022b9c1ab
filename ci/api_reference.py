"""Writes docs/api from the docstrings. With --check, it fails if those pages are out of date."""

import importlib
import inspect
import pkgutil
import re
import sys
from pathlib import Path

import covey

FOLDER = Path(__file__).parents[1] / "docs" / "api"
NOTICE = "<!-- Written by ci/api_reference.py from the docstrings. -->"
SECTION = re.compile(r"^(\w+)\n-{4,}\n", re.MULTILINE)


def prose(text):
    """Stars outside code are not emphasis."""
    return re.sub(r"(`[^`]*`)|([*<])", lambda found: found[1] or "\\" + found[2], text.strip())


def entries(text):
    """A list from lines of `name : type`, each followed by an indented description."""
    for head, body in re.findall(r"^(\S.*)\n?((?: +.*\n?)*)", text, re.MULTILINE):
        name, _, kind = head.partition(" : ")
        yield f"- `{name}`{f' ({prose(kind)})' if kind else ''}{': ' if body else ''}{prose(' '.join(body.split()))}"


def described(thing):
    summary, *sections = SECTION.split(inspect.cleandoc(thing.__doc__))
    yield prose(summary)
    for title, text in zip(sections[::2], sections[1::2], strict=True):
        yield f"**{title}**"
        yield f"```pycon\n{text.strip()}\n```" if title == "Examples" else "\n".join(entries(text))


def call(name, thing):
    given = inspect.signature(thing).parameters.values()
    plain = [each.replace(annotation=each.empty) for each in given if each.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def members(cls):
    """The documented methods and properties that covey itself defines."""
    for name, member in inspect.getmembers(cls):
        function = member.fget if isinstance(member, property) else member
        own = inspect.isroutine(function) and str(getattr(function, "__module__", "")).startswith("covey")
        if own and function.__doc__ and not name.startswith("_"):
            yield name if isinstance(member, property) else call(name, member), function


def page(module):
    names = [name for name in module.__all__ if not name.startswith("_")]
    parts = [NOTICE, f"# {module.__name__}", module.__doc__, ", ".join(f"[{name}](#{name.lower()})" for name in names)]
    for name in names:
        thing = getattr(module, name)
        parts += [f"## {name}", f"`{call(name, thing)}`", *described(thing)]
        for title, function in members(thing) if inspect.isclass(thing) else ():
            parts += [f"#### `{title}`", *described(function)]
    return "\n\n".join(parts) + "\n"


def pages():
    names = ["covey", *(f"covey.{each.name}" for each in pkgutil.iter_modules(covey.__path__) if each.name[0] != "_")]
    modules = [importlib.import_module(name) for name in sorted(names)]
    index = [NOTICE, "", "# API reference", "", "The tests run every example.", "", "| Module | Holds |", "|---|---|"]
    index += [f"| [`{each.__name__}`]({each.__name__}.md) | {each.__doc__.splitlines()[0]} |" for each in modules]
    return {"README.md": "\n".join(index) + "\n"} | {f"{module.__name__}.md": page(module) for module in modules}


if "--check" in sys.argv:
    if pages() != {path.name: path.read_text("utf-8") for path in FOLDER.glob("*.md")}:
        sys.exit("docs/api is out of date. Run python ci/api_reference.py.")
else:
    for name, text in pages().items():
        (FOLDER / name).write_text(text, "utf-8")
