"""Screenshot a reviewer's page, on the refunds of `make serve`. Needs chromium, pngquant and Inter."""

import subprocess
import sys
import tempfile
from pathlib import Path

IMAGE_DIRECTORY = Path(__file__).resolve().parent
sys.path += [str(IMAGE_DIRECTORY.parents[1] / subdirectory) for subdirectory in ("tests", "examples/service")]

if __name__ == "__main__":
    from passkey_browser import accept_invitation, create_device, launch_chromium
    from try_it import create_invitation, start_service

    with (
        tempfile.TemporaryDirectory() as directory,
        start_service(Path(directory)),
        launch_chromium() as browser,
    ):
        page = create_device(browser, viewport={"width": 1100, "height": 820})
        accept_invitation(page, create_invitation(Path(directory), "reviewer-1", "--role", "finance")).click(
            "text=Start reviewing"
        )
        page.wait_for_url("**/review/*")
        page.screenshot(path=IMAGE_DIRECTORY / "inbox.png")
    subprocess.run(
        ["pngquant", "--force", "--ext", ".png", "--nofs", "128", IMAGE_DIRECTORY / "inbox.png"], check=True
    )
