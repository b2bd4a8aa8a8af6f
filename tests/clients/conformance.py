"""schemathesis looks for a 5xx, or a reply that differs from /openapi.json."""

import sys
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any, TypeAlias

import requests
import schemathesis
from schemathesis import Case, HookContext, Response
from schemathesis.cli import schemathesis as command_line
from served import AUTHORIZATION, BASE, PATIENCE_SECONDS

AnyCase: TypeAlias = "Case[Any]"


def days_ago(days: int) -> str:
    return (datetime.now(UTC) - timedelta(days)).date().isoformat()


CHECKS = [
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_headers_conformance",
    "response_schema_conformance",
]
# These would take away the project that the other calls need.
LEFT_OUT = ["DELETE /project", "POST /project/rollback"]
# Each call starts a function on the emulator, so more would take minutes.
CALLS_PER_OPERATION = 30
NAMES = {
    "agents": "support",
    "schedules": "nightly",
    "triggers": "orders",
    "workflows": "refund",
}
FILE = {"mediaType": "text/plain", "filename": "note.txt", "data": "SGk="}
GOOD_BODIES: dict[str, dict[str, Any]] = {
    "/scripts/run": {"path": "scripts/pay.js", "attachments": [FILE]},
    "/processes": {"recipe": "support", "title": "A question"},
    "/workflows/{name}/start": {"params": {"order": "A17"}},
    "/schedules/{name}/backfill": {"from": days_ago(4), "to": days_ago(2)},
    "/inbox/{id}/answer": {"approved": True},
}


def api(path: str, body: Any = None) -> Any:
    method = "GET" if body is None else "POST"
    reply = requests.request(method, BASE + path, json=body, headers=AUTHORIZATION)
    assert reply.ok, reply.text
    return reply.json()


def run_until(status: str, path: str, body: object) -> str:
    run: str = api(path, body)["runId"]
    deadline = time.monotonic() + PATIENCE_SECONDS
    while (found := api(f"/runs/{run}?wait=0.2"))["status"] != status:
        assert not found["finishedAt"] and time.monotonic() < deadline, found
    return run


def waiting_run() -> str:
    large = {"params": {"order": "B2", "cents": 9000}}
    return run_until("waiting", "/workflows/refund/start", large)


def open_question() -> str:
    run = waiting_run()
    items = api("/inbox")["items"]
    return next(str(item["id"]) for item in items if item["runId"] == run)


# A run of each kind, so that the replies checked are not all refusals and empty lists.
declined = {**GOOD_BODIES["/scripts/run"], "params": {"declined": True}}
failed = run_until("failed", "/scripts/run", declined)
agent = run_until("completed", "/processes", GOOD_BODIES["/processes"])
runs = [failed, agent, waiting_run()]
question = open_question()
assert requests.post(f"{BASE}/events/orders", json={}).status_code == 401

calls: Counter[str] = Counter()
succeeded: set[str] = set()


def real_parameter(path: str, name: str, turn: int) -> str:
    if name == "name":
        return NAMES[path.split("/")[1]]
    if "/artifacts/" in path:
        return failed if name == "id" else f"{failed}.0000"
    # These two succeed only once, and schemathesis also spends the ids that it sees.
    if path.endswith("/answer"):
        return open_question() if turn == 0 else question
    if path.endswith("/cancel") and turn == 0:
        return waiting_run()
    return runs[turn % len(runs)]


@schemathesis.hook
def before_call(context: HookContext, case: AnyCase, kwargs: dict[str, Any]) -> None:
    """Of four calls, three name what exists, and one of those is valid throughout."""
    turn = calls[case.operation.label]
    calls[case.operation.label] += 1
    if turn % 4 != 3:
        for name in case.path_parameters:
            case.path_parameters[name] = real_parameter(case.path, name, turn)
    if turn % 4 == 0:
        case.query = {}
        case.headers.pop("Idempotency-Key", None)
        if case.method == "POST":
            case.media_type = "application/json"
            case.body = GOOD_BODIES.get(case.path, {})
    # Only a run that has ended is sure to answer at once.
    if "wait" in case.query and case.path_parameters["id"] not in (failed, agent):
        case.query["wait"] = 0


@schemathesis.hook
def after_call(context: HookContext, case: AnyCase, response: Response) -> None:
    if response.status_code < 300:
        succeeded.add(case.operation.label)


try:
    command_line(
        [
            "run",
            f"{BASE}/openapi.json",
            f"--url={BASE}",
            f"--header=Authorization: {AUTHORIZATION['Authorization']}",
            # The emulator closes connections without notice.
            "--header=Connection: close",
            f"--checks={','.join(CHECKS)}",
            *(f"--exclude-name={name}" for name in LEFT_OUT),
            "--phases=fuzzing",
            "--seed=1",
            f"--max-examples={CALLS_PER_OPERATION}",
            "--generation-database=none",
            "--suppress-health-check=all",
            f"--request-timeout={PATIENCE_SECONDS}",
            "--max-redirects=0",
            "--warnings=off",
            "--no-color",
        ]
    )
except SystemExit as verdict:
    if verdict.code:
        raise

if not calls or calls.keys() - succeeded:
    sys.exit(f"Only refusals were checked for: {sorted(calls.keys() - succeeded)}")
