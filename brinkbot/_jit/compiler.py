"""numba's compiler pipeline, adapted to many small inlined functions.

numba optimizes each function and generates its machine code, and then repeats both in every caller. Here only the
entry points, the functions that Python calls, are optimized and get machine code.
"""

import collections
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler, ir, lowering, typed_passes
from numba.core.analysis import must_use_alloca
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.extending import models, register_model

from brinkbot.core.garbage_collection import disable_gc


class _EntryPointLibrary(JITCodeLibrary):
    """An LLVM library that is optimized once, after all its direct and indirect callees are linked in."""

    callees: list[JITCodeLibrary]
    _linking_libraries: list[JITCodeLibrary]

    def finalize(self) -> None:
        self.callees = _sort_libraries_topologically(self._linking_libraries)
        self._linking_libraries = []
        super().finalize()

    def _optimize_functions(self, module: Any) -> None:
        """Run only the cheap passes that shrink `module` before it is linked."""
        module.data_layout = self._codegen._data_layout
        pass_manager = llvm.create_new_module_pass_manager()
        pass_manager.add_sroa_pass()
        pass_manager.add_simplify_cfg_pass()
        pass_manager.run(module, self._codegen._pass_builder())

    def _optimize_final_module(self) -> None:
        """Link in `callees`, and optimize the result at level 2."""
        _link_libraries(self._final_module, self.callees)
        for function in self._final_module.functions:
            if function.linkage == llvm.Linkage.linkonce_odr:
                # Cached code may define another version of a user's function under the same symbol.
                function.linkage = "internal"
        pass_manager, pass_builder = self._codegen._module_pass_manager(opt=2)
        pass_manager.run(self._final_module, pass_builder)


class _LinkOnlyLibrary(_EntryPointLibrary):
    """An LLVM library that keeps its IR for callers to link in, and adds no machine code to the execution engine."""

    @property
    def codegen(self) -> Any:
        return _LinkOnlyCodegen(self._codegen)

    def get_pointer_to_function(self, name: str) -> int:
        """Return a null address for the symbol `name`, which has no machine code."""
        self._ensure_finalized()
        return 0

    def _get_module_for_linking(self) -> Any:
        """Return the IR with `callees` linked in, for callers that numba's default pipeline compiles."""
        return _link_libraries(super()._get_module_for_linking().clone(), self.callees)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


def _sort_libraries_topologically(libraries: list[Any]) -> list[Any]:
    """Return `libraries` and their callees in topological order, since LLVM links only referenced symbols."""
    with_duplicates = [callee for library in libraries for callee in (library, *getattr(library, "callees", ()))]
    return list(dict.fromkeys(reversed(with_duplicates)))[::-1]  # Keeps each library's last occurrence.


def _link_libraries(module: Any, libraries: list[Any]) -> Any:
    """Link the IR of `libraries`, excluding their callees, into the LLVM `module`, and return `module`."""
    for library in libraries:
        module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
    return module


class _LinkOnlyCodegen:
    """A proxy for `codegen` that registers no Python environment. A link-only function therefore can't print."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def set_env(self, name: str, environment: Any) -> None:
        pass


class _StructArgumentTupleModel(models.TupleModel):
    """A data model that passes a tuple as one struct. numba's default flattens it into hundreds of arguments."""

    def get_argument_type(self) -> Any:
        return self.get_value_type()

    def as_argument(self, builder: Any, value: Any) -> Any:
        return value

    from_argument = as_argument


@register_model(types.NamedTuple)
def _create_tuple_model(manager: Any, tuple_type: Any) -> Any:
    """Return the struct-argument data model if brinkbot defines or subclasses `tuple_type`, else numba's default."""
    is_internal = str(tuple_type.instance_class.__module__).partition(".")[0] in ("brinkbot", "brinkbot_own")
    return (_StructArgumentTupleModel if is_internal else models.TupleModel)(manager, tuple_type)


class _GenericCpuLowering(lowering.Lower):
    """numba's translation to LLVM IR, with generic CPU tuning and fewer stack variables."""

    def pre_lower(self) -> None:
        super().pre_lower()
        # When tuning for a recent CPU, LLVM unrolls loops many times, which slows down brinkbot's short loops.
        set.add(self.function.attributes, '"tune-cpu"="generic"')

    def _find_singly_assigned_variable(self) -> None:
        """Keep variables assigned only in the entry block in SSA form. A tuple on the stack is split at each use."""
        super()._find_singly_assigned_variable()
        if self.context.enable_nrt:
            return  # numba may release a variable twice, and relies on the first release to clear its stack slot.
        assignment_counts = collections.Counter(
            assignment.target.name for block in self.blocks.values() for assignment in block.find_insts(ir.Assign)
        )
        entry_block = self.blocks[min(self.blocks)]
        entry_names = {assignment.target.name for assignment in entry_block.find_insts(ir.Assign)}
        constant_names = {name for name in entry_names if assignment_counts[name] == 1}
        self._singly_assigned_vars |= constant_names - must_use_alloca(self.blocks)


@register_pass(mutates_CFG=True, analysis_only=False)
class _GenericCpuLoweringPass(typed_passes.NativeLowering):
    _name = "brinkbot_lowering"
    lowering_class = _GenericCpuLowering


class EntryPointCompiler(compiler.Compiler):
    """The compiler pipeline for functions that Python calls."""

    library_class: type[_EntryPointLibrary] = _EntryPointLibrary

    def define_pipelines(self) -> list[Any]:
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_GenericCpuLoweringPass if compiler_pass is typed_passes.NativeLowering else compiler_pass, description)
            for compiler_pass, description in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        with disable_gc():
            return super().compile_extra(function)


class LinkOnlyCompiler(EntryPointCompiler):
    """The compiler pipeline for functions that only compiled code calls, which need no machine code."""

    library_class = _LinkOnlyLibrary
