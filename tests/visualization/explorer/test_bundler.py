import re
from importlib.resources import files

import pytest

from pgoptics.visualization.explorer.bundler import bundle_modules
from pgoptics.visualization.explorer.page import read_static_file

MODULES = {
    "main.js": 'import { doubled } from "./a.js";\nimport {\n  getBase,\n} from "./b.js";\n'
    "const local = await doubled;\nexport const result = [local, getBase(), typeof base];",
    "a.js": 'import { getBase } from "./b.js";\nconst local = 2;\nexport const doubled = getBase() * local;',
    "b.js": "const base = 21;\nexport function getBase() { return base; } // a final comment",
}


def list_bundled_modules(script):
    return re.findall(r'^\$modules\["(.+)"\] = ', script, re.MULTILINE)


def test_bundle_has_each_module_once_after_its_dependencies():
    assert list_bundled_modules(bundle_modules("main.js", MODULES.__getitem__)) == ["b.js", "a.js", "main.js"]


@pytest.mark.browser
def test_bundle_gives_each_module_its_own_scope(browser):
    script = bundle_modules("main.js", MODULES.__getitem__)
    with browser.new_context(offline=True) as context:
        result = context.new_page().evaluate(f'async () => {{ {script}; return $modules["main.js"].result; }}')
    assert result == [42, 21, "undefined"]


@pytest.mark.parametrize(
    ("source", "expected_message"),
    [
        ('import { base } from "./b.js";', "main.js imports base, which b.js does not export"),
        ('import * as b from "./b.js";', "unsupported statement: import"),
        ("export default 1;", "unsupported statement: export default"),
        ('import { doubled } from "./main.js";', "cycle"),
    ],
)
def test_bundle_rejects_invalid_module(source, expected_message):
    with pytest.raises(ValueError, match=expected_message):
        bundle_modules("main.js", (MODULES | {"main.js": source}).__getitem__)


def test_bundle_of_explorer_has_every_static_script():
    static_files = files("pgoptics.visualization.explorer").joinpath("static").iterdir()
    script = bundle_modules("main.js", read_static_file)
    assert sorted(list_bundled_modules(script)) == sorted(
        path.name for path in static_files if path.name.endswith(".js")
    )
    assert "</script" not in script
