"""Linking ES modules into one inline script.

A page that is one file has no URLs to import from, and its Content-Security-Policy forbids `data:` and `blob:` scripts.
Each module therefore becomes a function scope that receives its imports and returns its exports. Only two forms are
supported, at the start of a line: `import { a, b } from "./module.js";` and `export` before a `class`, a `const` or a
`function`.
"""

import re
from collections.abc import Callable
from graphlib import TopologicalSorter

_IMPORT = re.compile(r'^import \{(?P<names>[\w\s,]+)\} from "\./(?P<module>\w+\.js)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export (?=(?:class|const|function|async function) (\w+))", re.MULTILINE)
_MODULE_STATEMENT = re.compile(r"^(?:import|export)\b.*", re.MULTILINE)


def bundle_modules(entry_module: str, read_module: Callable[[str], str]) -> str:
    """Return a module script that runs `entry_module` after its dependencies.

    Raise `ValueError` for an import cycle, an unsupported statement, or an import of a name that is not exported.
    """
    sources: dict[str, str] = {}
    dependencies: dict[str, list[str]] = {}
    pending_modules = [entry_module]
    while pending_modules:
        module = pending_modules.pop()
        if module not in sources:
            sources[module] = read_module(module)
            dependencies[module] = [match["module"] for match in _IMPORT.finditer(sources[module])]
            pending_modules.extend(dependencies[module])
    exports = {module: _EXPORT.findall(source) for module, source in sources.items()}
    load_order = TopologicalSorter(dependencies).static_order()
    return "\n".join(["const $modules = {};", *(_wrap_module(name, sources[name], exports) for name in load_order)])


def _wrap_module(module: str, source: str, exports: dict[str, list[str]]) -> str:
    def replace_import(match: re.Match[str]) -> str:
        for name in re.findall(r"\w+", match["names"]):
            if name not in exports[match["module"]]:
                raise ValueError(f"{module} imports {name}, which {match['module']} does not export")
        return f'const {{{match["names"]}}} = $modules["{match["module"]}"];'

    body = _EXPORT.sub("", _IMPORT.sub(replace_import, source))
    if statement := _MODULE_STATEMENT.search(body):
        raise ValueError(f"{module} has an unsupported statement: {statement[0]}")
    return f'$modules["{module}"] = await (async () => {{\n{body}\nreturn {{ {", ".join(exports[module])} }};\n}})();'
