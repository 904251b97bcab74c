"""The prompts. Each begins with what is the same for every call of its role, so that providers cache it."""

import re

from crwd.model.base import Model
from crwd.views.templating import create_template_loader

_DATA_TAG = re.compile(r"<(?=\s*/?\s*data\b)", re.IGNORECASE)


def _quote_data(value: object) -> str:
    """Mark text from users, agents and commands as data. Nothing in `value` can close the tag."""
    body = value.model_dump_json(indent=1) if isinstance(value, Model) else str(value)
    return f"<data>\n{_DATA_TAG.sub('&lt;', body.strip())}\n</data>"


load_template = create_template_loader("crwd.workflows", "prompts", data=_quote_data)


def render_prompt(template: str, /, **variables: object) -> str:
    text = load_template(template).render(variables).strip()
    return f"{text}\n" if text else ""
