"""The styles, scripts and templates use only features of the supported browsers, per MDN's data."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.dependencies import install_npm_packages
from tests.support.processes import PROJECT_ROOT

DIRECTORY = Path(__file__).parent

# Features that a supported browser lacks, each with the reason that this is acceptable.
ALLOWED_FEATURES = {
    "cursor: pointer": "A phone has no cursor.",
    "resize": "A phone has no resize handle.",
    "forced-color-adjust": "Safari has no forced-colors mode.",
    "overflow-anchor": "It disables scroll anchoring, which Safari lacks.",
    "overflow-clip-margin": "A focus ring at the edge of a message is clipped.",
    "scrollbar-width": "A phone's scrollbars are thin already.",
    "text-wrap": "Lines wrap unbalanced.",
    "field-sizing": "composer.js resizes the textarea.",
    "@media (scripting)": "Without JavaScript, the log starts scrolled to the top.",
    "[autofocus]": "A confirmation opens with no button focused.",
    "[popover]": "dialogs.js uses showModal() instead.",
    "[popovertarget]": "dialogs.js uses showModal() instead.",
    "[popovertargetaction]": "dialogs.js uses showModal() instead.",
}
# Properties of the scripts' own objects that share a name with a member of a Web API.
FALSE_POSITIVES = {".delay", ".memory", ".number", ".side"}
# Features that a script uses only after feature detection.
FEATURE_DETECTED = {
    "htmx.min.js": {
        ".adoptedStyleSheets",
        ".moveBefore",
        ".replaceSync",
        ".startViewTransition",
        "Document.parseHTMLUnsafe",
        "navigation",
    },
    "widget.js": {".popover", ".showPopover"},
}


@pytest.fixture(scope="module")
def find_unsupported():
    node = install_npm_packages(DIRECTORY)

    def find_unsupported(files):
        process = subprocess.run(
            [node, DIRECTORY / "check.js", *files], capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        return {Path(file): set(features) for file, features in json.loads(process.stdout).items()}

    return find_unsupported


def test_served_files_use_only_supported_features(find_unsupported):
    files = [*PROJECT_ROOT.glob("static/**/*.*s"), *PROJECT_ROOT.glob("templates/**/*.html")]
    assert len(files) > 20
    ignored = {*ALLOWED_FEATURES, *FALSE_POSITIVES}
    violations = [
        f"{file.relative_to(PROJECT_ROOT)}: {feature}"
        for file, features in find_unsupported(files).items()
        for feature in features - ignored - FEATURE_DETECTED.get(file.name, set())
    ]
    assert violations == []


def test_checker_detects_features_missing_from_ios_16(find_unsupported, tmp_path):
    samples = {
        "a.css": "a { color: light-dark(red, color-mix(in srgb, red, blue)); & b { top: 1lh } }",
        "b.css": "a:popover-open { color: oklch(from red l c h); display: grid }",
        "c.js": "URL.canParse(a); a.checkVisibility(); a.toWellFormed(); a.at(/(?<=a)/)",
        "d.js": "requestIdleCallback(() => a.matches(':user-valid')); a.replaceChildren()",
        "e.html": '<search inert><p popover class="popover">',
    }
    for name, source in samples.items():
        (tmp_path / name).write_text(source)
    assert list(find_unsupported([tmp_path / name for name in samples]).values()) == [
        {"light-dark()", "color-mix()", "nested rules", "lh"},
        {":popover-open", "relative colors"},
        {"URL.canParse", ".checkVisibility", ".toWellFormed", "lookbehind"},
        {"requestIdleCallback", ":user-valid"},
        {"<search>", "[popover]"},
    ]
