import ast

from IPython.core.getipython import get_ipython


class _Returned(BaseException):
    """Ends a cell at a `return`, which DASHR allows outside a function."""


class _Returns(ast.NodeTransformer):
    def visit_Module(self, node: ast.Module) -> ast.AST:
        before = ast.dump(node)
        self.generic_visit(node)
        if ast.dump(node) == before:
            return node
        cell = ast.parse(
            "try: 0\nexcept _Returned as _end: _end.args[0] is None or display(*_end.args)"
        )
        assert isinstance(cell.body[0], ast.Try)
        cell.body[0].body = node.body
        return cell

    def visit_Return(self, node: ast.Return) -> ast.AST:
        value = node.value or ast.Constant(None)
        end = ast.Raise(ast.Call(ast.Name("_Returned", ast.Load()), [value], []))
        return ast.copy_location(end, node)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        return node


if _shell := get_ipython():
    _shell.ast_transformers.append(_Returns())
    # IPython cannot compile such a cell to find out.
    _shell.should_run_async = lambda code, **_: "await" in code or "async " in code
