"""JUnit XML: the dialects that runners write, and the one that evidence keeps."""

import re
from collections.abc import Iterable, Iterator
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from aip.core.reports.report import Case, Listing, Status

_MESSAGE_CHARS = 1000
_FILE_NAME = re.compile(r"\S*\.[cm]?[jt]sx?")
_ESCAPES = {ord(char): f"&#{ord(char)};" for char in '&<>"\n\t'}
_ESCAPES |= dict.fromkeys([*range(9), *range(11, 32), 0xFFFE, 0xFFFF], "?")
_TAGS: dict[Status, str] = {
    "unloaded": "error",
    "failed": "failure",
    "retried": "flakyFailure",
    "unrun": "skipped",
    "skipped": "skipped",
}


def read(content: bytes) -> Listing:
    """Raises `ValueError` with the cause."""
    try:
        root = ElementTree.fromstring(content.lstrip(), ElementTree.XMLParser(target=_Plain()))
        # Only CTest gives a case this status.
        is_coarse = root.find("testcase[@status='run']") is not None
        return Listing(list(_cases_in(root, ())), coarse=is_coarse)
    except (ElementTree.ParseError, RecursionError, LookupError) as cause:
        raise ValueError(f"it is not well-formed XML ({cause})") from None


def read_meson(content: bytes) -> Listing:
    return Listing(read(content).cases, coarse=True)


def write(cases: Iterable[Case]) -> bytes:
    lines = ['<?xml version="1.0" encoding="utf-8"?>', "<testsuite>"]
    for name, status, message in cases:
        start = f'<testcase name="{name.translate(_ESCAPES)}"'
        if tag := _TAGS.get(status):
            said = message[:_MESSAGE_CHARS].translate(_ESCAPES)
            lines.append(f'{start}><{tag} type="{status}" message="{said}"/></testcase>')
        elif status == "passed":
            lines.append(start + "/>")
    return "\n".join([*lines, "</testsuite>\n"]).encode(errors="replace")


class _Plain(ElementTree.TreeBuilder):
    def doctype(self, name: str, pubid: str, system: str) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could be of any size")


def _cases_in(parent: Element, suites: tuple[str, ...]) -> Iterator[Case]:
    if parent.tag == "testsuite" and (name := parent.get("name", "")) not in (
        "",
        "pytest",
        "(empty)",
    ):
        suites = (*suites, name)
    cases: list[Case] = []
    failed: dict[str, list[int]] = {}
    for child in parent:
        if child.tag != "testcase":
            yield from _cases_in(child, suites)
            continue
        case = _case(child, suites)
        # Gradle writes each try as a case. Node's constant class name tells no two tests apart.
        if case.status == "passed" and child.get("classname") != "test" and case.name in failed:
            for position in failed.pop(case.name):
                cases[position] = Case("", "empty")
            case = case._replace(status="retried")
        elif case.status == "failed":
            failed.setdefault(case.name, []).append(len(cases))
        cases.append(case)
    yield from (case for case in cases if case.name)


def _case(element: Element, suites: tuple[str, ...]) -> Case:
    owner, name = element.get("classname", ""), element.get("name", "")
    outcomes = {child.tag: child for child in element}
    problem = outcomes.get("failure", outcomes.get("error"))
    status: Status = "passed"
    # Node writes a failure for a test that is still to do, beside its skip.
    if "skipped" in outcomes or element.get("status") in ("disabled", "notrun", "skipped"):
        status = "skipped" if "error" not in outcomes else "failed"
    elif problem is not None:
        status = "failed"
    elif outcomes.keys() & {"flakyFailure", "flakyError"}:
        status = "retried"
    message = "" if problem is None else f"{problem.get('message', '')}\n{problem.text or ''}"
    if status == "failed" and _is_made_up(owner, name, outcomes):
        container = name if name != "TestMain" else owner or "/".join(suites)
        return Case(container or name, "unloaded", message.strip())
    parts = [*suites, element.get("file", ""), "" if owner in ("test", name) else owner]
    return Case("::".join([*filter(None, dict.fromkeys(parts)), name]), status, message.strip())


def _is_made_up(owner: str, name: str, outcomes: Iterable[str]) -> bool:
    """How pytest, Node, gotestsum and JUnit say that a file or a class did not load."""
    return (
        (not owner and "error" in outcomes)
        or name in ("TestMain", "initializationError", "classMethod")
        or (owner == "test" and bool(_FILE_NAME.fullmatch(name)))
    )
