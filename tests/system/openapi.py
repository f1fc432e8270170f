"""Checks a call to the API against docs/openapi.yaml."""

import functools
import json
import re

import jsonschema
import yaml

from lab.paths import ROOT

DOCUMENT = yaml.safe_load((ROOT / "docs" / "openapi.yaml").read_text())
OPERATIONS = {
    (method.upper(), path): operation
    for path, item in DOCUMENT["paths"].items()
    for method, operation in item.items()
    if method != "parameters"
}


def expanded(node, document):
    """Inlines every $ref, and forbids properties that the document does not name."""
    if isinstance(node, list):
        return [expanded(each, document) for each in node]
    if not isinstance(node, dict):
        return node
    if "$ref" in node:
        return expanded(functools.reduce(dict.get, node["$ref"].split("/")[1:], document), document)
    closed = {"additionalProperties": False} if "properties" in node else {}
    return closed | {key: expanded(value, document) for key, value in node.items()}


@functools.cache
def validator_for(method, route, status):
    """Returns the validator of the response with `status`, or of the request if `status`
    is None.
    """
    operation = expanded(OPERATIONS[method, route], DOCUMENT)
    if status is None:
        part = operation["requestBody"]
    else:
        part = operation["responses"][str(status) if status < 400 else "default"]
    schemas = [kind["schema"] for kind in part.get("content", {}).values() if kind]
    return jsonschema.Draft202012Validator(schemas[0] if schemas else {"type": "null"})


def check_sdk_call(call):
    """Wraps Transport.call. The SDK hides the status, so the first success response is assumed."""

    def checked(transport, method, route, *names, **options):
        answer = call(transport, method, route, *names, **options)
        if "bomFormat" in answer:  # CycloneDX has a schema of its own
            return answer
        (template,) = (r for m, r in OPERATIONS if (m, re.sub("{.*?}", "{}", r)) == (method, route))
        status = min(int(key) for key in OPERATIONS[method, template]["responses"] if key.isdigit())
        request = json.loads(json.dumps(options.get("body") or None))
        check_call(method, template, request, status, answer or None)
        return answer

    return checked


def check_call(method, target, request, status, answer):
    path = target.partition("?")[0]
    (route,) = (
        r for m, r in OPERATIONS if m == method and re.fullmatch(re.sub("{.*?}", "[^/]+", r), path)
    )
    validator_for(method, route, status).validate(answer)
    if status < 400 and request is not None:
        validator_for(method, route, None).validate(request)
