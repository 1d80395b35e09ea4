"""Lists what goes into a wheel, for tools/build_backend.py."""

_ROOT = "python/"
_EXTENSION = "ferrule/_core.so"

def _wheel_contents(ctx):
    files = {
        file.short_path[len(_ROOT):]: file
        for file in ctx.attr.package[DefaultInfo].default_runfiles.files.to_list() + ctx.files.data
        if file.short_path.startswith((_ROOT + "ferrule/", _ROOT + "_ferrule_"))
    }
    files[_EXTENSION] = ctx.file.extension
    listing = ctx.actions.declare_file(ctx.label.name + ".json")
    ctx.actions.write(listing, json.encode({name: file.path for name, file in files.items()}))
    return [DefaultInfo(files = depset([listing] + files.values()))]

wheel_contents = rule(
    doc = "Builds the package's files with another extension, and writes NAME.json: each one's name and its path.",
    implementation = _wheel_contents,
    attrs = {
        "data": attr.label_list(),
        "extension": attr.label(allow_single_file = True),
        "package": attr.label(),
    },
)
