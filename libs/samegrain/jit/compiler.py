"""Numba's compiler, without the work that our kernels have no use for."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from numba.core import compiler, typed_passes, types, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.typing.templates import infer_global, make_overload_template

_UNUSED_PASSES = (
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.LiteralPropagationSubPipelinePass,
    typed_passes.NopythonRewrites,
)
"""For `with`, for closures and comprehensions, for `isinstance`, and to fuse expressions on whole arrays."""


class KernelCompiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes[:] = [entry for entry in pipeline.passes if entry[0] not in _UNUSED_PASSES]
        pipeline.finalize()
        return [pipeline]


def register_step(function: Callable[..., Any], options: dict[str, Any]) -> None:
    """As `register_jitable`, which would compile the function again for each combination of its callers' options."""

    def get_impl(self: Any, args: Any, keywords: Any) -> Any:
        key = self.context, tuple(args), tuple(keywords.items())
        return self._impl_cache.get(key) or self._build_impl(key, args, keywords)

    options = options | {"pipeline_class": _StepCompiler, "nopython": True, "no_cpython_wrapper": True}
    template = make_overload_template(function, lambda *args, **keywords: function, options, False, "never")
    template._get_impl = get_impl
    infer_global(function, types.Function(template))


class _StepCompiler(KernelCompiler):
    def define_pipelines(self) -> list[Any]:
        self.state.library = _StepLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


class _StepLibrary(JITCodeLibrary):  # type: ignore[misc]
    """A step only runs as a part of a kernel, and is optimised there. By default, each level of calls would optimise
    all the steps below it again, and make machine code of them."""

    codegen = SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True
