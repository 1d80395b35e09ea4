"""Makes C++ libraries into one object file that needs only the C library."""

load("@toolchain//:settings.bzl", "PREFIX")

# The second step hides all but the roots, so this C++ runtime cannot meet the user's. The roots are weak, so that two
# libraries which both hold the object can be linked whole. xla/runtime/static_guards.cc explains the wrapping.
_COMMAND = """
set -eu
prefix=$1 output=$2 roots=$3
shift 3
gcc=$prefix/bin/x86_64-conda-linux-gnu-gcc
"$prefix/bin/x86_64-conda-linux-gnu-ld" -r --gc-sections --force-group-allocation --wrap=__cxa_guard_acquire \
  $(printf ' -u %s' $roots) "$@" \
  "$("$gcc" -print-file-name=libstdc++.a)" "$("$gcc" -print-file-name=libgcc_eh.a)" \
  "$("$gcc" -print-file-name=libgcc.a)" -o "$output"
"$prefix/bin/llvm-objcopy" $(printf ' --keep-global-symbol=%s' $roots) $(printf ' --weaken-symbol=%s' $roots) "$output"
"$prefix/bin/llvm-objcopy" --strip-unneeded "$output"
"""

_FLAGS = ["//command_line_option:" + name for name in ["copt", "per_file_copt"]]

def _drop_sanitizers(settings, _attributes):
    is_sanitized = any([flag.startswith("-fsanitize=") for flag in settings[_FLAGS[0]]])
    return {flag: [] for flag in _FLAGS} if is_sanitized else {}

# The object is linked into users' programs, which have no sanitizer's library.
_without_sanitizers = transition(implementation = _drop_sanitizers, inputs = _FLAGS[:1], outputs = _FLAGS)

def _self_contained_object(ctx):
    objects = [
        file
        for linker_input in ctx.attr.library[0][CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        for file in library.pic_objects
    ]
    output = ctx.actions.declare_file(ctx.label.name + ".o")
    ctx.actions.run_shell(
        command = _COMMAND,
        arguments = [PREFIX, output.path, " ".join(ctx.attr.roots)] + [file.path for file in objects],
        inputs = objects,
        outputs = [output],
        mnemonic = "PartialLink",
    )
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

self_contained_object = rule(
    doc = "NAME.o has the symbols `roots` of `library`, and all that they reach in it, in libstdc++ and in libgcc.",
    implementation = _self_contained_object,
    attrs = {
        "library": attr.label(providers = [CcInfo], cfg = _without_sanitizers),
        "roots": attr.string_list(),
    },
)

def export_runtime(name):
    """The object that every exported library holds. format.h names its symbols."""
    self_contained_object(
        name = name,
        library = "//xla/export:runtime",
        roots = ["ferrule_run_HASHOFTHERUNTIME", "ferrule_call_library_HASHOFTHERUNTIME"],
    )
