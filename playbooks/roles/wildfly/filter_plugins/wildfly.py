"""Writes requests to WildFly's management API, and judges its answers.

A job is the role's input: `settings`, the `known` settings' definitions, `allow_reload` and `url`.
A reply is what the uri module registered.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = Mapping[str, Any]
Value = int | str

UNDEFINED, ABSENT, DERIVED = "undefined", "absent", "derive-size:"
SWITCH = {"on": "on", "true": "on", "yes": "on", "1": "on", "off": "off", "false": "off", "no": "off", "0": "off"}
LARGEST = 2**31 - 1


class Problem(Exception):
    """Why the run cannot go on, in words for its user."""


def plain(value: Any) -> Value:
    """One spelling for a value, whether a user or the server gave it."""
    if value is None:
        return UNDEFINED
    if isinstance(value, Mapping) and "EXPRESSION_VALUE" in value:
        return str(value["EXPRESSION_VALUE"])
    if not isinstance(value, str | int | float):
        raise Problem("only a number or text can be set, not a list or a mapping")
    text = str(value).lower() if isinstance(value, bool) else str(value).strip()
    whole = re.fullmatch(r"(-?(?:0|[1-9][0-9]{0,18}))(\.0)?", text)
    return int(whole[1]) if whole else text


def is_expression(value: Value) -> bool:
    return isinstance(value, str) and "${" in value


def is_undefined(value: Value) -> bool:
    return str(value).partition(":")[0] == UNDEFINED


def path(address: str) -> list[dict[str, str]]:
    if not re.fullmatch(r"(/[^/=*]+=[^/*]+)*", address):
        raise Problem(f"{address!r} is no management address; write it like /subsystem=io/worker=default")
    return [dict([part.split("=", 1)]) for part in address.split("/")[1:]]


def operation(kind: str, address: Any = (), **fields: Any) -> Json:
    return {"operation": kind, "address": list(address)} | {key.replace("_", "-"): fields[key] for key in fields}


@dataclass(frozen=True)
class Setting:
    """An attribute that reads back as it was written. `answers` are the results of `queries`, in order."""

    address: list[dict[str, str]]
    attribute: str
    reload: bool = True
    min: int | None = None
    max: int = LARGEST
    choices: tuple[Any, ...] = ()

    def parse(self, value: Value) -> Value:
        if value == UNDEFINED or is_expression(value):
            return value
        if self.choices and value not in map(plain, self.choices):
            raise Problem(f"use one of {', '.join(str(plain(choice)) for choice in self.choices)}")
        if self.min is not None and not (isinstance(value, int) and self.min <= value <= self.max):
            limit = f"of at least {self.min}" if self.max == LARGEST else f"from {self.min} to {self.max}"
            raise Problem(f"use a whole number {limit}")
        return value

    def queries(self) -> list[Json]:
        # Not read-attribute, which for some attributes gives the running value in place of the configured one.
        return [operation("read-resource", self.address, include_defaults=False, attributes_only=True)]

    def read(self, answers: list[Any]) -> Value:
        if self.attribute not in answers[0]:
            raise Problem(f"the server has no attribute {self.attribute} at that address")
        return plain(answers[0][self.attribute])

    def target(self, wanted: Value, answers: list[Any], allow_reload: bool) -> Value:
        """What to write for the value asked, once the server's answers are known."""
        floor = answers[0].get("min-pool-size") if self.attribute == "max-pool-size" else None
        if isinstance(floor, int) and isinstance(wanted, int) and wanted < floor:
            raise Problem(f"it cannot be below min-pool-size, which is {floor}")
        return wanted

    def needs_reload(self, target: Value) -> bool:
        return self.reload

    def lags(self, answers: list[Any]) -> bool:
        """Whether the server runs with another value than is configured, as far as that can be seen."""
        return False

    def writes(self, target: Value, current: Value) -> list[Json]:
        return [self._write(self.attribute, target)]

    def _write(self, attribute: str, value: Value) -> Json:
        if is_undefined(value):
            return operation("undefine-attribute", self.address, name=attribute)
        sent = {"EXPRESSION_VALUE": value} if is_expression(value) else value
        return operation("write-attribute", self.address, name=attribute, value=sent)


class Switch(Setting):
    def parse(self, value: Value) -> Value:
        if value == UNDEFINED or is_expression(value):
            return value
        if str(value).lower() not in SWITCH:
            raise Problem("use on or off")
        return SWITCH[str(value).lower()]

    def read(self, answers: list[Any]) -> Value:
        return self.parse(super().read(answers))

    def writes(self, target: Value, current: Value) -> list[Json]:
        return super().writes({"on": "true", "off": "false"}.get(str(target), target), current)


class Worker(Setting):
    """A number applies at once, but undefining takes a reload.

    So an undefined size reads as `undefined:32`, with the size that it runs with. Where no reload is allowed,
    restoring that writes 32.
    """

    def parse(self, value: Value) -> Value:
        return value if re.fullmatch(r"undefined:[1-9][0-9]{0,8}", str(value)) else super().parse(value)

    def queries(self) -> list[Json]:
        return [*super().queries(), operation("read-attribute", self.address, name="max-pool-size")]

    def read(self, answers: list[Any]) -> Value:
        value = super().read(answers)
        return f"{UNDEFINED}:{answers[1]}" if value == UNDEFINED else value

    def target(self, wanted: Value, answers: list[Any], allow_reload: bool) -> Value:
        size = str(wanted).partition(":")[2]
        if is_undefined(wanted) and size and not allow_reload and wanted != self.read(answers):
            return int(size)
        return wanted

    def needs_reload(self, target: Value) -> bool:
        return is_undefined(target)

    def lags(self, answers: list[Any]) -> bool:
        value = self.read(answers)
        return isinstance(value, int) and value != plain(answers[1])


class EjbPool(Setting):
    """Its size is either given or derived. A new one takes a reload, and only the deployed beans show that."""

    def parse(self, value: Value) -> Value:
        source = str(value).removeprefix(DERIVED)
        if str(value).startswith(DERIVED) and source in ("from-worker-pools", "from-cpu-count"):
            return value
        return super().parse(value)

    def queries(self) -> list[Json]:
        beans = [
            operation("query", [*archive, {"subsystem": "ejb3"}, {bean: "*"}], select=["pool-name", "pool-max-size"])
            for archive in ([{"deployment": "*"}], [{"deployment": "*"}, {"subdeployment": "*"}])
            for bean in ("stateless-session-bean", "message-driven-bean")
        ]
        return [*super().queries(), operation("read-attribute", self.address, name="derived-size"), *beans]

    def read(self, answers: list[Any]) -> Value:
        source = plain(answers[0].get("derive-size"))
        return super().read(answers) if source == UNDEFINED else f"{DERIVED}{source}"

    def lags(self, answers: list[Any]) -> bool:
        (name,) = self.address[-1].values()
        beans = [row.get("result") or {} for rows in answers[2:] for row in rows]
        return any(bean.get("pool-name") == name and bean["pool-max-size"] != answers[1] for bean in beans)

    def writes(self, target: Value, current: Value) -> list[Json]:
        if str(target).startswith(DERIVED):
            source = str(target).removeprefix(DERIVED)
            return [self._write(self.attribute, UNDEFINED), self._write("derive-size", source)]
        return [self._write("derive-size", UNDEFINED), self._write(self.attribute, target)]


class Logger(Setting):
    """A logger's level. `absent` stands for a logger that does not exist."""

    def parse(self, value: Value) -> Value:
        if value == ABSENT and "root-logger" in self.address[-1]:
            raise Problem("the root logger cannot be removed")
        if value in (ABSENT, UNDEFINED) or is_expression(value):
            return value
        return super().parse(str(value).upper())

    def queries(self) -> list[Json]:
        (kind,) = self.address[-1]
        return [operation("read-children-resources", self.address[:-1], child_type=kind, include_defaults=False)]

    def read(self, answers: list[Any]) -> Value:
        (name,) = self.address[-1].values()
        return plain(answers[0][name][self.attribute]) if name in answers[0] else ABSENT

    def writes(self, target: Value, current: Value) -> list[Json]:
        if target == ABSENT:
            return [operation("remove", self.address)]
        return [operation("add", self.address)] * (current == ABSENT) + super().writes(target, current)


KINDS = {"plain": Setting, "switch": Switch, "worker": Worker, "ejb_pool": EjbPool, "logger": Logger}


def define(fields: Any) -> Setting:
    allowed = {*Setting.__annotations__, "kind"}
    if not isinstance(fields, Mapping) or not {"address", "attribute"} <= set(fields) <= allowed:
        raise Problem("its definition needs address and attribute, and may have reload, min, max and choices")
    kind = KINDS.get(fields.get("kind", "plain"), Setting)
    limits: dict[str, Any] = {key: plain(fields[key]) for key in ("min", "max") if key in fields}
    if not all(isinstance(limit, int) for limit in limits.values()):
        raise Problem("min and max in its definition must be whole numbers")
    if "max" in limits:
        limits.setdefault("min", 0)
    reload = SWITCH.get(str(fields.get("reload")).lower()) != "off"
    return kind(
        path(fields["address"]), fields["attribute"], reload, choices=tuple(fields.get("choices", ())), **limits
    )


@dataclass(frozen=True)
class Ask:
    name: str
    setting: Setting
    wanted: Value

    def queries(self) -> list[Json]:
        """With an expression, the last one resolves it, so that what it stands for can be checked."""
        resolve = [operation("resolve-expression", expression=self.wanted)] * is_expression(self.wanted)
        return [*self.setting.queries(), *resolve]


def asks(job: Json) -> list[Ask]:
    if not isinstance(job["settings"], Mapping) or not job["settings"]:
        raise Problem(f"perfward_settings must give a value to at least one of {', '.join(job['known'])}.")
    found = []
    for name, value in job["settings"].items():
        if name not in job["known"]:
            raise Problem(f"{name!r} is no setting. Use {', '.join(job['known'])}, or add to wildfly_extra_settings.")
        try:
            setting = define(job["known"][name])
            found.append(Ask(name, setting, setting.parse(plain(value))))
        except Problem as problem:
            raise Problem(f"{name} cannot be set to {value!r}: {problem}.") from None
    return found


def input_problem(job: Json, password_file: str) -> str:
    try:
        asks(job)
    except Problem as problem:
        return f"{problem} Nothing was changed."
    if not Path(password_file).expanduser().is_file():
        return f"Set wildfly_password_file to a file with the management user's password; {password_file!r} is none."
    return ""


def query(job: Json) -> Json:
    server = operation("read-attribute", name="server-state")
    deployments = operation("read-attribute", [{"deployment": "*"}], name="status")
    return operation("composite", steps=[server, deployments, *(step for ask in asks(job) for step in ask.queries())])


def trouble(job: Json, reply: Json) -> str:
    """Why a request failed."""
    if "status" not in reply:
        return f"Ansible could not run on the host: {reply.get('msg')}. Check ansible_python_interpreter."
    if reply["status"] in (401, 403):
        return f"{job['url']} refused the user. Check wildfly_user, its role, and wildfly_password_file."
    if description := (reply.get("json") or {}).get("failure-description"):
        while isinstance(description, Mapping):
            description = next(iter(description.values()))
        return f"The server refused: {' '.join(str(description).split())}."
    return f"No management API answered at {job['url']}: {reply.get('msg', 'no reply')}. Check wildfly_management_url."


class Reading:
    """The server's answer to `query`."""

    def __init__(self, job: Json, reply: Json) -> None:
        if (reply.get("json") or {}).get("outcome") != "success":
            raise Problem(trouble(job, reply))
        steps = reply["json"]["result"]
        results = (steps[f"step-{number + 1}"].get("result") for number in range(len(steps)))
        self.state = next(results)
        self.deployed = {row["address"][0]["deployment"] for row in next(results) or () if row.get("result") == "OK"}
        self.answers: dict[str, list[Any]] = {}
        self.values: dict[str, Value] = {}
        self.resolved: dict[str, Value] = {}
        for ask in asks(job):
            self.answers[ask.name] = [next(results) for _ in ask.setting.queries()]
            if is_expression(ask.wanted):
                self.resolved[ask.name] = plain(next(results))
            try:
                self.values[ask.name] = ask.setting.read(self.answers[ask.name])
            except Problem as problem:
                raise Problem(f"{ask.name} cannot be read: {problem}.") from None


def settled(reply: Json) -> bool:
    """Whether asking again would not help: the server is neither down nor in the middle of a reload."""
    answer = reply.get("json") or {}
    if answer.get("outcome") == "success":
        return answer["result"]["step-1"]["result"] not in ("starting", "stopping")
    busy = re.search("WFLYCTL(0271|0379)", str(answer.get("failure-description")))  # cancelled; still booting
    return reply.get("status") in (None, 401, 403, 404, 405) or bool(answer and not busy)


def same(one: Value, other: Value) -> bool:
    return one == other or (is_undefined(one) and is_undefined(other))


def target_of(ask: Ask, reading: Reading, allow_reload: bool) -> Value:
    try:
        if ask.name in reading.resolved:
            ask.setting.parse(reading.resolved[ask.name])
        return ask.setting.target(ask.wanted, reading.answers[ask.name], allow_reload)
    except Problem as problem:
        raise Problem(f"{ask.name} cannot be set to {ask.wanted!r}: {problem}.") from None


def plan(job: Json, reply: Json) -> Json:
    """The settings `before`, the request to `write` them, whether to `reload`, and any `problem` that forbids it."""
    nothing: dict[str, Any] = {"before": {}, "write": None, "reload": False, "problem": ""}
    steps, reloading = [], []
    try:
        reading = Reading(job, reply)
        nothing["before"] = reading.values
        if not settled(reply):
            raise Problem(f"The server is {reading.state}; try again later.")
        for ask in asks(job):
            target, current = target_of(ask, reading, job["allow_reload"]), reading.values[ask.name]
            lags = ask.setting.lags(reading.answers[ask.name])
            if not same(target, current):
                steps += ask.setting.writes(target, current)
                if ask.setting.needs_reload(target):
                    reloading.append(f"Changing {ask.name} from {current} to {target} takes a reload")
            elif lags or (ask.setting.needs_reload(target) and reading.state != "running"):
                reloading.append(f"{ask.name} is configured as {current}, but a reload is pending")
        if reloading and reading.state == "restart-required":
            raise Problem(f"{reloading[0]}, and the server is waiting for a restart. Restart it first.")
        if reloading and not job["allow_reload"]:
            raise Problem(f"{reloading[0]}, and perfward_allow_reload is false.")
    except Problem as problem:
        return nothing | {"problem": str(problem)}
    return nothing | {"write": operation("composite", steps=steps) if steps else None, "reload": bool(reloading)}


def result(job: Json, first: Json, last: Json) -> Json:
    """The settings `after`, and any `problem` with them."""
    before = Reading(job, first)
    try:
        after = Reading(job, last)
    except Problem as problem:
        return {"after": {}, "problem": f"The settings were written, but could not be read back. {problem}"}
    problems = []
    for ask in asks(job):
        target, value = target_of(ask, before, job["allow_reload"]), after.values[ask.name]
        if not same(target, value):
            problems.append(f"{ask.name} was set to {target}, but reads back as {value}.")
        elif ask.setting.lags(after.answers[ask.name]):
            problems.append(f"{ask.name} is configured as {value}, but the server does not run with it.")
    if after.state != "running" and (after.state != before.state or plan(job, first)["reload"]):
        problems.append(f"The server's state is {after.state} after the change, so it may not be in effect.")
    if lost := sorted(before.deployed - after.deployed):
        problems.append(f"{', '.join(lost)} did not come back after the change.")
    return {"after": after.values, "problem": " ".join(problems)}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {f"wildfly_{f.__name__}": f for f in (input_problem, query, settled, plan, trouble, result)}
