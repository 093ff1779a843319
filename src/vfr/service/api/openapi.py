"""The API's OpenAPI document."""

from importlib.metadata import version
from typing import Any

from fastapi.openapi.utils import get_openapi
from pydantic.json_schema import models_json_schema

from vfr.service.api.routes import REQUEST_MODELS, router


def build_openapi_document() -> dict[str, Any]:
    """Return the OpenAPI document, with the request bodies and security scheme that FastAPI omits."""
    document = get_openapi(title="vfr", version=version("vfr"), routes=router.routes)
    _, body_schemas = models_json_schema(
        [(model, "validation") for model in REQUEST_MODELS], ref_template="#/components/schemas/{model}"
    )
    document["components"]["schemas"] |= body_schemas["$defs"]
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return document | {"security": [{"token": []}]}
