"""Teaches the API reference this project's two conventions."""

import re
from typing import Any

import griffe


class Conventions(griffe.Extension):
    def on_class_instance(self, *, cls: griffe.Class, **_: Any) -> None:
        """A `struct` is a dataclass, so its fields are its arguments."""
        if any(str(decorator.value) == "struct" for decorator in cls.decorators):
            name = griffe.ExprName("dataclass", griffe.ExprName("dataclasses"))
            cls.decorators.append(griffe.Decorator(name, lineno=None, endlineno=None))

    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        """Examples end docstrings, and Markdown would read their `>>>` as a quotation."""
        if obj.docstring is not None:
            text = obj.docstring.value
            obj.docstring.value = re.sub(r"(?ms)^>>> .*", r"```pycon\n\g<0>\n```", text)
