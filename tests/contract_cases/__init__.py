"""Each module here has `CASES`: by "<Algorithm>-<label>", a function that gives (algo, env)."""

import importlib
import pkgutil

CASES = {
    name: case
    for module in pkgutil.iter_modules(__path__)
    for name, case in importlib.import_module(f"{__name__}.{module.name}").CASES.items()
}
