"""Print api.md from the docstrings of the public API: `python docs/make_api.py > docs/api.md`."""

import annotationlib
import inspect
import re

import vfr

HEADER = """# API reference

Every name that `vfr` exports, generated from its docstring by `python docs/make_api.py > docs/api.md`. \
Anything that is not listed here is internal, and can change in any release."""
SECTION_TITLES = {"Args": "Parameter", "Attributes": "Attribute", "Raises": "Raises"}
ALTERNATE_CONSTRUCTORS = {"Artifact": ["of"], "Panel": ["load"]}


def format_docstring(member):
    """Convert a Google-style docstring to Markdown, with a table for each section of named items."""
    summary, *sections = re.split(r"^(\w+):\n", inspect.getdoc(member), flags=re.MULTILINE)
    blocks = [unwrap_lines(paragraph) for paragraph in summary.strip().split("\n\n")]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        if title not in SECTION_TITLES:
            blocks.append(f"**{title}:** {unwrap_lines(body)}")
            continue
        items = (unwrap_lines(item).split(": ", 1) for item in re.split(r"\n    (?=\S)", body))
        rows = [f"| `{name}` | {text.replace('|', r'\|')} |" for name, text in items]
        blocks.append("\n".join([f"| {SECTION_TITLES[title]} | |", "|---|---|", *rows]))
    return blocks


def unwrap_lines(text):
    return " ".join(text.split())


def format_signature(name, function):
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    prefix = "await " if inspect.iscoroutinefunction(function) else ""
    return f"`{prefix}{name}{inspect.Signature(parameters)}`"


def iter_blocks(name, member, level):
    yield f"{'#' * level} {name}"
    has_methods = name in ("Ledger", "OpenRun")
    if has_methods or inspect.isroutine(member):
        yield format_signature(name, member)
    yield from format_docstring(member)
    for attribute in vars(member) if has_methods else ALTERNATE_CONSTRUCTORS.get(name, ()):
        if not attribute.startswith("_"):
            yield from iter_blocks(f"{name}.{attribute}", getattr(member, attribute), level + 1)


def classify_member(member):
    if not inspect.isclass(member):
        return "Functions"
    return "Errors" if issubclass(member, Exception) else "Classes"


def main():
    blocks = [HEADER]
    for group in ("Functions", "Classes", "Errors"):
        blocks.append(f"## {group}")
        for name in vfr.__all__:
            if classify_member(member := getattr(vfr, name)) == group:
                blocks += iter_blocks(name, member, 3)
    print(*blocks, sep="\n\n")


if __name__ == "__main__":
    main()
