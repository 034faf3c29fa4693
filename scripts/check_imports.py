"""Fails if a folder's Rust files import each other in a circle, or if an import goes against the architecture.

    python3 scripts/check_imports.py [ROOT]

A file imports the file that defines an item it names, however many re-exports lie between. A subfolder counts as one
node in its parent folder. `mod x;` and `pub use` import nothing, and code under `#[cfg(test)]` may import anything.
Calls of methods are not seen, since they name no path.
"""

import os
import re
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

JOBS = ("slices", "departures", "drains", "admission", "outcomes", "traffic")
# For each folder, the modules in it that each of its modules must not import.
FORBIDDEN: Mapping[str, Mapping[str, Sequence[str]]] = {
    "planner/core/src": {
        "drain": ("slices",),
        "departure": ("drain", "slices"),
        "membership": ("drain", "departure", "slices"),
        "slices": ("drain", "departure"),
    },
    "actuator/src": dict.fromkeys(("watch", "index", "cluster", "work", "termination"), JOBS),
}

TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?\*/ )
      | [bc]?r(?P<hashes>\#*)".*?"(?P=hashes) | "(?:\\.|[^"\\])*" | '(?:\\.[^']*|[^'\\])'
      | '?\w+ | :: | \.\. | \S""",
    re.VERBOSE | re.DOTALL,
)
DEFINES = {"struct", "enum", "union", "trait", "type", "fn", "const", "static"}
OPENS, CLOSES = {"(", "[", "{"}, {")", "]", "}"}

RustPath = tuple[str, ...]


@dataclass(eq=False)
class Module:
    file: Path
    parent: "Module | None" = None
    test_only: bool = False
    children: dict[str, "Module"] = field(default_factory=dict)
    defined: set[str] = field(default_factory=set)
    aliases: dict[str, RustPath] = field(default_factory=dict)
    globs: list[RustPath] = field(default_factory=list)
    named: set[RustPath] = field(default_factory=set)

    def lineage(self) -> list["Module"]:
        return [self, *(self.parent.lineage() if self.parent else [])]

    def tree(self) -> Iterator["Module"]:
        yield self
        for child in self.children.values():
            yield from child.tree()


def take_item(tokens: deque[str]) -> list[str]:
    """Takes tokens up to the first `;` or closed block that is not nested, or to the end of the enclosing block."""
    item: list[str] = []
    depth = 0
    while tokens and not (depth == 0 and tokens[0] in CLOSES):
        item.append(tokens.popleft())
        depth += (item[-1] in OPENS) - (item[-1] in CLOSES)
        if depth == 0 and item[-1] in (";", "}"):
            break
    return item


def use_tree(tokens: deque[str], path: RustPath = ()) -> Iterator[tuple[RustPath, str]]:
    """Takes one `use` tree, and yields each path in it with the name that it binds. A glob binds `*`."""
    while tokens[0] not in (",", "}", ";", "as"):
        token = tokens.popleft()
        if token == "{":
            while tokens[0] != "}":
                yield from use_tree(tokens, path)
                if tokens[0] == ",":
                    tokens.popleft()
            tokens.popleft()
            return
        if token == "*":
            yield path, "*"
            return
        if token != "::" and not (token == "self" and path):
            path += (token,)
    name = path[-1]
    if tokens[0] == "as":
        tokens.popleft()
        name = tokens.popleft()
    yield path, name


def read_body(module: Module, tokens: deque[str], folder: Path) -> None:
    """Takes a module's tokens, and notes what it defines and names. Its submodules' files are in `folder`."""
    depth, public, previous = 0, False, ""
    moved_to: str | None = None
    while tokens and depth >= 0:
        token = tokens.popleft()
        ahead = [tokens[i] for i in range(min(6, len(tokens)))]
        if token == "#" and ahead == ["[", "cfg", "(", "test", ")", "]"]:
            *_, keyword, name, end = take_item(tokens)
            if (keyword, end) == ("mod", ";"):
                module.children[name] = read_file(file_of(folder, name), module, test_only=True)
        elif token == "#" and ahead[:3] == ["[", "path", "="]:
            moved_to = ahead[3].strip('"')
        elif token == "pub":
            public = True
            if ahead[:1] == ["("]:
                while tokens.popleft() != ")":
                    pass
            continue
        elif token == "mod" and ahead[1:2] in ([";"], ["{"]):
            name = tokens.popleft()
            if tokens.popleft() == "{":
                module.children[name] = Module(module.file, module, module.test_only)
                read_body(module.children[name], tokens, folder / name)
            else:
                file = (module.file.parent / moved_to).resolve() if moved_to else file_of(folder, name)
                module.children[name] = read_file(file, module, module.test_only)
            moved_to = None
        elif token == "use" and ahead[:1] != ["<"]:
            for path, name in use_tree(tokens):
                if name == "*":
                    module.globs.append(path)
                    continue
                module.aliases[name] = path
                if not public:
                    module.named.add(path)
        elif token == "macro_rules":
            module.defined.add(ahead[1] + "!")
        elif previous in DEFINES and depth == 0 and token.isidentifier():
            module.defined.add(token)
        elif token.isidentifier() and previous not in (".", "::", "fn", "let"):
            path = (token,)
            while len(tokens) > 1 and tokens[0] == "::" and tokens[1].isidentifier():
                path += (tokens.popleft(), tokens.popleft())[1:]
            following = tokens[0] if tokens else ""
            if following == "!" and len(path) == 1:
                module.named.add((token + "!",))
            elif following != ":" or len(path) > 1:
                module.named.add(path)
        elif re.fullmatch(r'"(crate|super)(::\w+)+"', token):
            # serde's attributes name functions in strings.
            module.named.add(tuple(token.strip('"').split("::")))
        depth += (token in OPENS) - (token in CLOSES)
        public, previous = False, token


def file_of(folder: Path, name: str) -> Path:
    file = folder / f"{name}.rs"
    return file if file.exists() else folder / name / "mod.rs"


def read_file(file: Path, parent: Module | None = None, test_only: bool = False) -> Module:
    module = Module(file, parent, test_only)
    tokens = deque(match[0] for match in TOKEN.finditer(file.read_text("utf-8")) if not match["comment"])
    read_body(module, tokens, file.parent if parent is None or file.name == "mod.rs" else file.with_suffix(""))
    return module


@dataclass(frozen=True)
class Target:
    """What a path names: `module` itself, or an item that it defines."""

    module: Module
    is_item: bool


Trail = frozenset[tuple[Module, str]]


def look_up(module: Module, name: str, last: bool, trail: Trail) -> Target | None:
    """Finds a name in a module's scope. A function may share a module's name, and is meant only at a path's end."""
    if name in module.children and not last:
        return Target(module.children[name], False)
    if name in module.defined:
        return Target(module, True)
    if (module, name) not in trail:
        trail |= {(module, name)}
        if name in module.aliases:
            return resolve(module, module.aliases[name], last, trail)
        for glob in module.globs if name not in module.children else []:
            source = resolve(module, glob, False, trail)
            if source and not source.is_item and (found := look_up(source.module, name, last, trail)):
                return found
    return Target(module.children[name], False) if name in module.children else None


def resolve(scope: Module, path: RustPath, last: bool = True, trail: Trail = frozenset()) -> Target | None:
    """Follows a path to the module that defines it. Returns None for what is local or in another crate."""
    if path[0].endswith("!"):
        return next((Target(module, True) for module in scope.lineage() if path[0] in module.defined), None)
    at = scope
    for index, name in enumerate(path):
        if name == "crate":
            at = at.lineage()[-1]
        elif name == "super":
            at = at.parent or at
        elif name != "self":
            found = look_up(at, name, last and index == len(path) - 1, trail)
            if found is None:
                # The path compiles, so a name that the module neither defines nor imports comes from a macro there.
                return Target(at, True) if index > 0 and name not in at.aliases else None
            if found.is_item:
                return found
            at = found.module
    return Target(at, False)


def crates(root: Path) -> list[Module]:
    """Reads every crate. A crate's root is a file that no `mod` leads to, or one that is named like a root."""
    files = []
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = sorted(name for name in subfolders if name != "target" and not name.startswith("."))
        files += [Path(folder, name) for name in sorted(names) if name.endswith(".rs")]
    files.sort(key=lambda file: (file.name not in ("lib.rs", "main.rs"), len(file.parts)))
    found: list[Module] = []
    reached: set[Path] = set()
    for file in files:
        if file not in reached:
            found.append(read_file(file))
            reached.update(module.file for module in found[-1].tree())
    return found


def imports(root: Path) -> Iterator[tuple[Path, Path, str]]:
    """Yields the importing file, the defining file and the path as it is written."""
    for module in (module for crate in crates(root) for module in crate.tree() if not module.test_only):
        for path in sorted(module.named):
            target = resolve(module, path)
            if target and target.is_item and target.module.file != module.file:
                yield module.file.relative_to(root), target.module.file.relative_to(root), "::".join(path)


def faults(root: Path) -> Iterator[str]:
    # For each folder: its files and subfolders, which of them each imports, and the imports that show it.
    folders: dict[Path, dict[str, dict[str, list[str]]]] = defaultdict(lambda: defaultdict(dict))
    for source, target, path in imports(root):
        folder = Path(os.path.commonpath([source, target]))
        here, there = (file.relative_to(folder).parts[0] for file in (source, target))
        evidence = f"{source} names {path}, from {target}"
        folders[folder][here].setdefault(there, []).append(evidence)
        if Path(there).stem in FORBIDDEN.get(folder.as_posix(), {}).get(Path(here).stem, ()):
            yield f"{folder}: {here} must not import {there}\n    {evidence}"
    for folder, graph in sorted(folders.items()):
        while circle := find_circle(graph):
            arrows = list(zip(circle, circle[1:]))
            lines = [graph[here][there][0] for here, there in arrows]
            yield "\n    ".join([f"{folder}: a circle: {' -> '.join(circle)}", *lines])
            # Without its thinnest arrow, the next circle shows.
            here, there = min(arrows, key=lambda arrow: len(graph[arrow[0]][arrow[1]]))
            del graph[here][there]


def find_circle(graph: Mapping[str, Mapping[str, object]]) -> list[str]:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return list(reversed(error.args[1]))
    return []


if __name__ == "__main__":
    found = list(faults(Path(sys.argv[1] if len(sys.argv) > 1 else ".").resolve()))
    sys.exit("\n".join(found) if found else None)
