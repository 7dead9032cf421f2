"""The commonest of IPython's syntax, for images without it: `!command`, `%magic` and `%%magic`."""

from __future__ import annotations

import _ast
import builtins
import os
import re
import site
import sys
import time

from mayfly_imports import standard_library

SPECIAL_LINE = re.compile(r"(\s*)((?:[\w.]+\s*=\s*)?)([!%])(.*)", re.DOTALL)
REFERENCE = re.compile(r"\{\{|\}\}|\$\$|(?<!\$)\{([^{}]+)\}|\$(\w+)")
# They set up what is so here already, or concern a notebook's own window.
NEEDLESS = {"matplotlib", "config"}
IGNORED = {"load_ext", "autoreload"}
USER_SITE = site.getusersitepackages()


class UsageError(Exception):
    pass


def list_path_files() -> set[str]:
    try:
        return {name for name in os.listdir(USER_SITE) if name.endswith(".pth")}
    except OSError:
        return set()


known_path_files = list_path_files()


def notice_new_packages() -> None:
    """An editable install leaves only a file that Python would read as it starts."""
    for name in sorted(list_path_files() - known_path_files):
        known_path_files.add(name)
        site.addpackage(USER_SITE, name, None)
    with standard_library():
        for finder in sys.meta_path:
            getattr(finder, "invalidate_caches", lambda: None)()


def expand(text: str, variables: dict[str, object]) -> str:
    """`{expression}` and `$name`. What means nothing to Python is left for the shell."""

    def replace(found: re.Match[str]) -> str:
        if found[2]:
            return str(variables.get(found[2], found[0]))
        try:
            return str(eval(found[1], variables)) if found[1] else found[0][0]
        except Exception:
            return found[0]

    return REFERENCE.sub(replace, text)


def run_shell(command: str, captures: bool = False, checks: bool = False) -> list[str] | None:
    with standard_library():
        import subprocess

    done = subprocess.run(
        ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", command],
        stdout=subprocess.PIPE if captures else None,
        stderr=subprocess.STDOUT if captures else None,
    )
    notice_new_packages()
    vars(sys.modules["__main__"])["_exit_code"] = done.returncode
    if checks:
        done.check_returncode()
    return done.stdout.decode(errors="replace").splitlines() if captures else None


def run_pip(arguments: str) -> object:
    return run_shell(f"'{sys.executable}' -m pip {arguments}")


def run_timed(source: str, variables: dict[str, object]) -> object:
    began = time.perf_counter()
    tree = parse(source, "<timed>", 0)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    exec(compile(tree, "<timed>", "exec", dont_inherit=True), variables)
    value = None
    if isinstance(last, _ast.Expr):
        value = eval(compile(_ast.Expression(last.value), "<timed>", "eval"), variables)
    print(f"Wall time: {time.perf_counter() - began:.3g} s")
    return value


def run_env(argument: str) -> object:
    name, *value = re.split(r"\s*=\s*|\s+", argument, maxsplit=1)
    if value:
        os.environ[name] = value[0]
        return None
    return os.environ[name] if name else dict(os.environ)


def run_line(sign: str, line: str, is_assigned: bool) -> object:
    caller = sys._getframe(1)
    variables = {**caller.f_globals, **caller.f_locals}
    if sign == "!":
        return run_shell(expand(line, variables), captures=is_assigned)
    name, argument = (*line.split(None, 1), "", "")[:2]
    if name == "time":
        return run_timed(argument, caller.f_globals)
    argument = expand(argument, variables).strip()
    if name == "pip":
        return run_pip(argument)
    if name in ("ls", "cat", "cp", "mv", "rm", "mkdir"):
        return run_shell(f"{name} {argument}", captures=is_assigned)
    if name == "cd":
        os.chdir(os.path.expanduser(argument.strip("'\"") or "~"))
        return None
    if name in ("pwd", "env"):
        return os.getcwd() if name == "pwd" else run_env(argument)
    if name in IGNORED:
        print(f"%{name} does nothing here", file=sys.stderr)
    elif name not in NEEDLESS:
        raise UsageError(f"there is no %{name}; there are %pip, %cd, %pwd, %env and %time")
    return None


def run_cell(line: str, body: str) -> object:
    name, *arguments = line.split() or [""]
    if name in ("bash", "sh"):
        return run_shell(body, checks=True)
    if name == "time":
        return run_timed(body, sys._getframe(1).f_globals)
    if name != "writefile" or not arguments:
        raise UsageError(f"there is no %%{line}; there are %%bash, %%time and %%writefile PATH")
    with open(arguments[-1], "a" if "-a" in arguments[:-1] else "w", encoding="utf-8") as file:
        file.write(body)
    return None


def unindent(source: str) -> str:
    """Each line loses the indentation of the first statement, as in Jupyter."""
    first = re.search(r"^([ \t]*)[^\s#]", source, re.MULTILINE)
    return re.sub(f"(?m)^{first[1]}", "", source) if first and first[1] else source


def parse(source: str, name: str, flags: int) -> _ast.Module:
    """A line is special only where Python refuses it, so strings and operators are left alone."""
    lines = source.split("\n")
    if source.lstrip().startswith("%%"):
        first, _, body = source.lstrip()[2:].partition("\n")
        lines = [f"_mayfly_cell({first!r}, {body!r})"]
    while True:
        try:
            tree = compile("\n".join(lines), name, "exec", flags | _ast.PyCF_ONLY_AST, True)
            assert isinstance(tree, _ast.Module)
            return tree
        except SyntaxError as error:
            # A quote or a bracket in a special line can move the error to a later one.
            for place in reversed(range(min(error.lineno or 0, len(lines)))):
                if special := SPECIAL_LINE.fullmatch(lines[place]):
                    break
            else:
                raise
        indent, target, sign, rest = special.groups()
        for later in range(place + 1, len(lines)):
            if not rest.endswith("\\"):
                break
            rest, lines[later] = rest[:-1] + lines[later], ""
        lines[place] = f"{indent}{target}_mayfly_line({sign!r}, {rest!r}, {bool(target)})"


vars(builtins).update(_mayfly_line=run_line, _mayfly_cell=run_cell)
