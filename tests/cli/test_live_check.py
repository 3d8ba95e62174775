"""`chatapp check --live`, against a fake model that fails each check in turn."""

from math import dist

import pytest
from click.testing import CliRunner
from PIL import ImageColor

from chatapp.cli import main
from chatapp.cli.live_check import COLORS
from chatapp.testing import (
    Fail,
    FakeClaude,
    Finish,
    ProgressUpdate,
    PromptCache,
    Thinking,
    ToolCall,
)
from tests.support.images import get_request_images

CHECK_NAMES = TOOL, THINKING, UPDATE, PHOTO, CACHE = (
    "Tool call",
    "Replayed thinking",
    "Text before a call",
    "Photo",
    "Cache hit",
)
FAILED, INCONCLUSIVE = "failed", "could not be shown"
UPDATE_ITEM = ProgressUpdate("Your locker is 397.")
TOOL_CALL = ToolCall("locker_code", {"locker": 397})


def get_color_name(image, x):
    pixel = image.getpixel((x, 100))
    return min(COLORS, key=lambda name: dist(pixel, ImageColor.getrgb(name)))


def create_script(**overrides):
    """Return a script that passes every check, except for the responses in `overrides`."""

    def respond(request):
        if request.results:
            return overrides.get("result", [f"It is {request.results[0]['content']}."])
        if images := get_request_images(request):
            colors = f"{get_color_name(images[0], 50)} and {get_color_name(images[0], 200)}."
            return overrides.get("photo", [colors.title()])
        if "locker" in request.question:
            return overrides.get("call", [Thinking("That is 397."), UPDATE_ITEM, TOOL_CALL])
        return overrides.get("hello", ["Hello."])

    return respond


@pytest.fixture
def run_live_check(tmp_path):
    """A function that runs the command, and returns the line of each check that did not pass."""

    def run_live_check(script, *, cache=True, **settings):
        settings["CHAT_DATABASE_URL"] = f"sqlite:///{tmp_path}/chat.db"
        with FakeClaude(script, cache=PromptCache(4_096) if cache else None) as claude:
            result = CliRunner().invoke(main, ["check", "--live"], env=claude.settings | settings)
        assert claude.rejections == []
        assert list(tmp_path.iterdir()) == []
        lines = dict(line.split(": ", 1) for line in result.stdout.splitlines())
        report = {name: lines[name] for name in CHECK_NAMES if not lines[name].startswith("passed")}
        assert result.exit_code == any(line.startswith(FAILED) for line in report.values())
        return report

    return run_live_check


def parse_outcomes(report):
    return {name: line.partition(".")[0] for name, line in report.items()}


def test_all_checks_pass_with_correct_model(run_live_check):
    assert run_live_check(create_script()) == {}


@pytest.mark.parametrize(
    ("overrides", "expected", "reason"),
    [
        (
            {"call": ["1234."]},
            {TOOL: FAILED, THINKING: INCONCLUSIVE, UPDATE: INCONCLUSIVE},
            "did not call",
        ),
        ({"result": ["It is 7."]}, {TOOL: FAILED}, "lacks the tool's result"),
        (
            {"result": [Fail(400, message="Bad tool_result.")]},
            {TOOL: FAILED, THINKING: INCONCLUSIVE},
            "failed. The model API returned HTTP 400",
        ),
        (
            {"result": [Fail(400, message="Invalid signature.")]},
            {TOOL: INCONCLUSIVE, THINKING: FAILED},
            "Invalid signature",
        ),
        ({"call": ["It is 397.", TOOL_CALL]}, {THINKING: INCONCLUSIVE}, "did not think"),
        ({"call": [Thinking("397."), TOOL_CALL]}, {UPDATE: INCONCLUSIVE}, "No text arrived"),
        ({"photo": [Fail(400, message="Bad image.")]}, {PHOTO: FAILED}, "Bad image"),
        ({"photo": [" ".join(COLORS)]}, {PHOTO: FAILED}, "The picture is"),
        ({"hello": [Fail(400, message="Too long.")]}, {CACHE: FAILED}, "Too long"),
        (
            {"call": [Fail(401)]},
            dict.fromkeys(CHECK_NAMES, INCONCLUSIVE) | {TOOL: FAILED},
            "Check ANTHROPIC_API_KEY",
        ),
    ],
)
def test_failure_is_reported_under_its_own_check(run_live_check, overrides, expected, reason):
    report = run_live_check(create_script(**overrides))
    assert parse_outcomes(report) == expected
    assert reason in " ".join(report.values())


def test_rejected_thinking_display_fails_only_its_own_check(run_live_check):
    script, rejection = create_script(), Fail(400, message="invalid beta flag")
    report = run_live_check(lambda request: [rejection] if request.betas else script(request))
    assert parse_outcomes(report) == {UPDATE: FAILED}
    assert "invalid beta flag" in report[UPDATE]


def test_cache_write_without_cache_read_fails(run_live_check):
    script = create_script(hello=["Hello.", Finish(cache_write=5_000)])
    assert parse_outcomes(run_live_check(script, cache=False)) == {CACHE: FAILED}


def test_disabled_cache_and_photos_are_inconclusive(run_live_check):
    report = run_live_check(create_script(), cache=False, CHAT_PHOTO_MEGABYTES="0")
    assert parse_outcomes(report) == {PHOTO: INCONCLUSIVE, CACHE: INCONCLUSIVE}
