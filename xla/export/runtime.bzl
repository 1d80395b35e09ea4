"""Makes the runtime of exported programs into an archive of objects that need only the C library."""

load("@toolchain//:settings.bzl", "PREFIX")

# There is an object for each kernel, and one for the rest, with libstdc++ and libgcc. All symbols are local but for the
# roots and what the kernels take from the rest, which gets the marker in its name, so this C++ runtime cannot meet the
# user's. Those are weak, so that two libraries which both hold the objects can be linked whole.
# xla/runtime/static_guards.cc explains the wrapping.
_COMMAND = """
set -eu
bin=$1/bin tool=$2 output=$3 marker=HASHOFTHERUNTIME kernels= rest=
shift 3
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
for object; do
  case $object in
    */context.pic.o) rest="$rest $object" ;;
    *_ukernel.pic.o)  # Like generated code, they throw nothing and need no unwind tables.
      lean=$(mktemp -p "$work")
      "$bin/llvm-objcopy" --remove-section=.eh_frame --remove-section=.rela.eh_frame "$object" "$lean"
      kernels="$kernels $lean" ;;
    */xla/kernels/* | *kernels.pic.o) kernels="$kernels $object" ;;
    *) rest="$rest $object" ;;
  esac
done
link() {
  "${tool}ld" -r --gc-sections --force-group-allocation --wrap=__cxa_guard_acquire "$@"
}
symbols() { "$bin/llvm-nm" --just-symbol-name "$@" | grep -v ':$' | grep . | sort -u; }
runtime_of_gcc() { "${tool}gcc" -print-file-name="$1"; }

for number in 0 1 2 3 4; do
  link -u "ferrule_call_library_$marker$number" $kernels -o "$work/kernel$number.o"
  "$bin/llvm-objcopy" --strip-unneeded --keep-global-symbol="ferrule_call_library_$marker$number" "$work/kernel$number.o"
done
symbols --undefined-only "$work"/kernel?.o >"$work/wanted"
link -u "ferrule_run_$marker" $(sed 's/^/-u /' "$work/wanted") $rest "$(runtime_of_gcc libstdc++.a)" \\
  "$(runtime_of_gcc libgcc_eh.a)" "$(runtime_of_gcc libgcc.a)" -o "$work/rest.o"
symbols --defined-only --extern-only "$work/rest.o" | comm -12 - "$work/wanted" >"$work/shared"
sed "s/.*/& &.$marker/" "$work/shared" >"$work/names"
"$bin/llvm-objcopy" --keep-global-symbol="ferrule_run_$marker" --keep-global-symbols="$work/shared" "$work/rest.o"
for object in "$work"/*.o; do
  symbols --defined-only --extern-only "$object" >"$work/own"
  "$bin/llvm-objcopy" --weaken-symbols="$work/own" --set-symbols-visibility="$work/own=hidden" "$object"
  "$bin/llvm-objcopy" --redefine-syms="$work/names" --strip-unneeded "$object"
done
"$bin/llvm-ar" rcD "$output" "$work"/*.o
"""

_FLAGS = ["//command_line_option:" + name for name in ["copt", "per_file_copt", "platforms"]]

def _retarget(settings, attributes):
    changed = dict(settings)
    if any([flag.startswith("-fsanitize=") for flag in settings[_FLAGS[0]]]):
        changed |= {flag: [] for flag in _FLAGS[:2]}
    if attributes.platform:
        changed[_FLAGS[2]] = [attributes.platform]
    return changed

# The object is linked into users' programs, which have no sanitizer's library.
_for_users = transition(implementation = _retarget, inputs = _FLAGS, outputs = _FLAGS)

def _runtime_archive(ctx):
    objects = [
        file
        for linker_input in ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
        for library in linker_input.libraries
        for file in library.pic_objects
    ]
    compiler = ctx.toolchains["@bazel_tools//tools/cpp:toolchain_type"].cc.compiler_executable
    output = ctx.actions.declare_file(ctx.label.name + ".a")
    ctx.actions.run_shell(
        command = _COMMAND,
        arguments = [PREFIX, compiler.removesuffix("gcc"), output.path] + [file.path for file in objects],
        inputs = objects,
        outputs = [output],
        mnemonic = "PartialLink",
    )
    return [DefaultInfo(files = depset([output]), runfiles = ctx.runfiles([output]))]

export_runtime = rule(
    doc = "NAME.a has the objects that every exported library holds. format.h names their roots.",
    implementation = _runtime_archive,
    attrs = {
        "library": attr.label(providers = [CcInfo]),
        "platform": attr.string(doc = "By default, that of the build."),
    },
    cfg = _for_users,
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
