"""Headless Chromium, kept off the network."""

import contextlib
import os
import shutil
import tempfile

FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync --disable-dev-shm-usage"
)
LAPTOP_SCREEN = {"width": 1366, "height": 768, "deviceScaleFactor": 1, "mobile": False}


@contextlib.contextmanager
def open_browser():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        for flag in [*FLAGS.split(), f"--user-data-dir={profile}"]:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")  # Chromium does not start as root otherwise.
        with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as browser:
            browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", LAPTOP_SCREEN)
            yield browser
