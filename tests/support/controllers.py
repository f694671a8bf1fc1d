"""The requests that Flagger and Argo Rollouts make during one rollout, by the shipped files and the manual's step.

They follow the controllers' source: Flagger's `advanceCanary` and `CallWebhook`, and Argo's `assessMetricStatus` and
`BuildArgumentsForRolloutAnalysisRun`. Neither controller is run.
"""

import re

import httpx
import yaml

from tests.support.processes import HTTP, ROOT

ADDRESS = "http://perfward.perfward:9464"


def shipped(name):
    return yaml.safe_load((ROOT / "connectors/rollouts" / name).read_text())


class Flagger:
    """The rollback hook is called from when the canary is ready, and the other once it has its full weight."""

    def __init__(self, revision):
        self.canary, self.revision, self.weight, self.phase = shipped("flagger-canary.yaml"), revision, 0, "Progressing"

    def tick(self, url):
        analysis = self.canary["spec"]["analysis"]
        if self._opens("rollback", url):
            return "rolled back"
        if self.weight < analysis["maxWeight"]:
            self.weight += analysis["stepWeight"]
            return None
        self.phase = "WaitingPromotion"
        return "promoted" if self._opens("confirm-promotion", url) else None

    def _opens(self, kind, url):
        (hook,) = [hook for hook in self.canary["spec"]["analysis"]["webhooks"] if hook["type"] == kind]
        assert hook["url"].startswith(ADDRESS)
        payload = self.canary["metadata"] | {"phase": self.phase, "checksum": self.revision}
        try:
            return HTTP.post(hook["url"].replace(ADDRESS, url), json=payload).status_code <= 202
        except httpx.TransportError:
            return False


class Argo:
    def __init__(self, revision):
        spec = shipped("argo-analysis-template.yaml")["spec"]
        steps = yaml.safe_load(re.search(r"```yaml\n(steps:.*?)```", (ROOT / "docs/releases.md").read_text(), re.S)[1])
        given = {
            arg["name"]: revision if arg.get("valueFrom") == {"podTemplateHashValue": "Latest"} else arg["value"]
            for arg in steps["steps"][-1]["analysis"]["args"]
        }
        arguments = {arg["name"]: given.get(arg["name"]) or arg["value"] for arg in spec["args"]}
        (self.metric,), self.errors, self.inconclusive = spec["metrics"], 0, 0
        self.url = re.sub(
            r"{{ args\.(\w+) }}", lambda found: arguments[found[1]], self.metric["provider"]["web"]["url"]
        )
        assert self.url.startswith(ADDRESS)

    def tick(self, url):
        """A minute. After an error it tries again in ten seconds."""
        metric = self.metric
        try:
            answer = HTTP.get(self.url.replace(ADDRESS, url)).raise_for_status().json()
        except httpx.HTTPError:
            self.errors += 6
            return "aborted" if self.errors > metric.get("consecutiveErrorLimit", 4) else None
        self.errors, condition = 0, f'result == "{answer[metric["provider"]["web"]["jsonPath"].strip("{$.}")]}"'
        if condition in (metric["failureCondition"], metric["successCondition"]):
            return "rolled back" if condition == metric["failureCondition"] else "promoted"
        self.inconclusive += 1
        return "paused" if self.inconclusive > metric["inconclusiveLimit"] else None
