"""Rewrites a cell so that its last expression, or a top-level `return`, gives its value."""

import ast

# The name of the list that the rewritten cell appends values to. The last is shown.
VALUE = "__dashr_value__"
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
    if isinstance(last := statements[-1], ast.Expr):
        statements = [*statements[:-1], _keep(last.value, last)]
        if hide_last_value:
            statements.append(_keep(ast.Constant(None), last))
    returns = _Returns()
    module = returns.visit(ast.Module(statements, []))
    assert isinstance(module, ast.Module)
    if returns.count:
        once = ast.Name("__dashr_once__", ast.Store())
        module.body = [ast.For(once, ast.Tuple([ast.Constant(None)], ast.Load()), module.body, [])]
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
            leave = ast.If(ast.Name(VALUE, ast.Load()), [ast.Break()], [])
            return [node, ast.copy_location(leave, node)]
        return node


def _keep(value: ast.expr, origin: ast.stmt) -> ast.stmt:
    append = ast.Attribute(ast.Name(VALUE, ast.Load()), "append", ast.Load())
    return ast.copy_location(ast.Expr(ast.Call(append, [value], [])), origin)
