"""Runs one Python cell: `python3 -c DRIVER CELL_FILE`.

The value of a last expression and an uncaught exception go to the agent on descriptor 3, one line
of JSON each. The driver imports as little as it can before the cell starts.
"""

import os
import sys

EVENTS_FD = 3
TEXT_MAX = 32768
CELL_NAME = "<cell>"


def clip(text: str) -> str:
    if len(text) > TEXT_MAX:
        text = text[: TEXT_MAX // 2] + "..." + text[-TEXT_MAX // 2 :]
    return text.encode(errors="replace").decode()


def report(kind: str, event: dict[str, object]) -> None:
    import json

    sys.stdout.flush()
    with open(EVENTS_FD, "w", encoding="utf-8", closefd=False) as events:
        print(json.dumps({kind: event}, ensure_ascii=False), file=events)


def report_error(error: BaseException, source: str) -> None:
    import linecache
    import traceback

    linecache.cache[CELL_NAME] = (len(source), None, source.splitlines(True), CELL_NAME)
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename != CELL_NAME:
        frames = frames.tb_next
    text = "".join(traceback.format_exception(type(error), error, frames))
    name = type(error).__name__
    report("error", {"name": name, "value": clip(str(error)), "traceback": clip(text)})


def evaluate(source: str) -> object:
    import _ast

    main = type(sys)("__main__")
    sys.modules["__main__"] = main
    tree = compile(source, CELL_NAME, "exec", _ast.PyCF_ONLY_AST)
    last = tree.body.pop() if tree.body and isinstance(tree.body[-1], _ast.Expr) else None
    exec(compile(tree, CELL_NAME, "exec"), vars(main))
    if last is None:
        return None
    return eval(compile(_ast.Expression(last.value), CELL_NAME, "eval"), vars(main))


def run_cell() -> None:
    os.set_inheritable(EVENTS_FD, False)
    with open(sys.argv.pop(), encoding="utf-8-sig") as cell:
        source = cell.read()
    try:
        value = evaluate(source)
        if value is not None:
            report("result", {"data": {"text/plain": clip(repr(value))}})
    except SystemExit:
        raise
    except BaseException as error:
        report_error(error, source)
        sys.exit(1)


run_cell()
