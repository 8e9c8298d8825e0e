"""What this CPU has, and LLVM's text turned into code for it."""

import functools
from typing import Any, NamedTuple

import llvmlite.binding as llvm

IS_OLD = llvm.llvm_version_info < (16,)  # llvmlite 0.44, which Numba needs on Colab


class Cpu(NamedTuple):
    """The processor: LLVM's name for it, its features, and the width and number of its vector registers."""

    name: str
    features: str
    vector_bytes: int
    registers: int


@functools.cache
def cpu() -> Cpu:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    width = 64 if features.get("avx512vl") else 32 if features.get("avx") else 16
    registers = 16 if is_x86() and width < 64 else 32
    return Cpu(llvm.get_host_cpu_name(), features.flatten(), width, registers)


def is_x86() -> bool:
    return llvm.get_process_triple().startswith("x86")


@functools.cache
def context() -> llvm.ContextRef | None:
    """In the old LLVM, the shared context does not take `ptr` as a type, and Numba needs it to stay so."""
    return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True)) if IS_OLD else None


class Code:
    """Machine code, compiled from LLVM IR. It is freed with this object."""

    def __init__(self, text: str) -> None:
        host = cpu()
        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(host.name, host.features, opt=1, jit=True)
        module = llvm.parse_assembly(text, context())
        if IS_OLD:
            passes = llvm.create_module_pass_manager()
            builders = []
        else:
            passes = llvm.create_new_module_pass_manager()
            builders = [llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(0))]
        # The loops are written as they should run, so LLVM's slow optimiser is not needed.
        passes.add_always_inliner_pass()
        passes.add_sroa_pass()
        passes.run(module, *builders)
        self.engine: Any = llvm.create_mcjit_compiler(module, machine)
        self.engine.finalize_object()

    def address(self, name: str) -> int:
        return self.engine.get_function_address(name)
