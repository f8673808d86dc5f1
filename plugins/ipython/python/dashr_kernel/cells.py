"""Rewrites a cell so that its last expression, or a top-level `return`, gives its value."""

import ast

# The rewritten cell uses two builtins, which `%reset` cannot take from it. The first is the list
# that it appends values to, of which the last is shown. It calls the second before each statement.
VALUES = "__dashr_values__"
BEFORE = "__dashr_before__"
# The file name of a trial parse, whose warnings the real one repeats.
TRIAL = "dashr-trial"


def is_python(code: str) -> bool:
    """Whether a cell parses without IPython's additions."""
    try:
        ast.parse(code, TRIAL)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def rewrite(statements: list[ast.stmt], *, hide_last_value: bool) -> ast.Module:
    """The cell as one module.

    A `return` becomes a `break` out of a loop around the whole cell. Unlike an exception, that
    passes through `with`, `finally` and a bare `except` exactly as a function's `return` does.
    """
    futures, body = [], []
    for index, statement in enumerate(statements):
        if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
            futures.append(statement)
        else:
            body += [_call(ast.Name(BEFORE, ast.Load()), ast.Constant(index), statement), statement]
    if isinstance(last := statements[-1], ast.Expr):
        body[-1] = _keep(last.value, last)
        if hide_last_value:
            body.append(_keep(ast.Constant(None), last))
    returns = _Returns()
    module = returns.visit(ast.Module(body, []))
    assert isinstance(module, ast.Module)
    if returns.count:
        once = ast.Name("__dashr_once__", ast.Store())
        module.body = [ast.For(once, ast.Tuple([ast.Constant(None)], ast.Load()), module.body, [])]
    # Python takes these only at the very start.
    module.body[:0] = futures
    return ast.fix_missing_locations(module)


class _Returns(ast.NodeTransformer):
    def __init__(self) -> None:
        self.count = 0

    def visit(self, node: ast.AST) -> ast.AST | list[ast.stmt]:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            return node
        if isinstance(node, ast.Return):
            self.count += 1
            value = node.value or ast.Constant(None)
            return [_keep(value, node), ast.copy_location(ast.Break(), node)]
        before = self.count
        self.generic_visit(node)
        if self.count > before and isinstance(node, ast.For | ast.AsyncFor | ast.While):
            leave = ast.If(ast.Name(VALUES, ast.Load()), [ast.Break()], [])
            return [node, ast.copy_location(leave, node)]
        return node


def _keep(value: ast.expr, origin: ast.stmt) -> ast.stmt:
    return _call(ast.Attribute(ast.Name(VALUES, ast.Load()), "append", ast.Load()), value, origin)


def _call(function: ast.expr, argument: ast.expr, origin: ast.stmt) -> ast.stmt:
    return ast.copy_location(ast.Expr(ast.Call(function, [argument], [])), origin)
