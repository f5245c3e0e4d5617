"""A progress bar that redraws itself on a terminal, and prints a few whole lines to a log file.

tqdm is not used: it writes carriage returns to log files, which RELION's GUI shows as they are,
and importing it takes as long as correcting several movies.
"""

import shutil
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import TextIO

BAR_CHARACTERS = 20
TERMINAL_INTERVAL_S = 0.1
LOG_INTERVAL_S = 60.0
_CLEAR_LINE = "\r\x1b[K"


class Progress:
    """Counts finished movies, from any thread. A log gets a line for each tenth, and each minute.

    Attributes:
        remark: What the line says after the count, such as "2 failed".
    """

    def __init__(
        self, total: int, stream: TextIO, now_s: Callable[[], float] = time.monotonic, noun: str = "movie"
    ) -> None:
        self._total, self._done, self.remark = total, 0, ""
        self._stream, self._now_s, self._noun = stream, now_s, noun
        self._is_terminal = stream.isatty()
        self._lock = threading.Lock()
        self._start_s = self._shown_s = now_s()
        self._first: tuple[float, int] | None = None
        self._shown_done = self._shown_tenths = 0
        self._bar_is_open = False
        if self._is_terminal and total:
            self._show()

    def advance(self, n: int = 1) -> None:
        """Count `n` more movies as finished."""
        with self._lock:
            self._done += n
            self._first = self._first or (self._now_s(), self._done)
            if self._is_due():
                self._show()

    def add(self, n: int) -> None:
        """Expect `n` more movies."""
        with self._lock:
            self._total += n

    def message(self, text: str, stream: TextIO | None = None) -> None:
        """Print a line, by default to the bar's stream, without garbling the bar."""
        with self._lock:
            if self._bar_is_open:
                print(_CLEAR_LINE, end="", file=self._stream, flush=True)
            print(text, file=stream or self._stream, flush=True)
            if self._bar_is_open:
                self._show()

    def close(self) -> None:
        """Show the final count, and end the bar's line."""
        with self._lock:
            if self._done != self._shown_done:
                self._show()
            if self._bar_is_open:
                print(file=self._stream, flush=True)
                self._bar_is_open = False

    def _share(self, parts: int) -> int:
        return parts * self._done // max(self._total, self._done, 1)

    def _is_due(self) -> bool:
        interval_s = TERMINAL_INTERVAL_S if self._is_terminal else LOG_INTERVAL_S
        return self._share(10) > self._shown_tenths or self._now_s() - self._shown_s >= interval_s

    def _show(self) -> None:
        self._shown_s, self._shown_done = self._now_s(), self._done
        self._shown_tenths = max(self._shown_tenths, self._share(10))
        if self._is_terminal:
            line = self._line()[: shutil.get_terminal_size().columns - 1]
            print(_CLEAR_LINE + line, end="", file=self._stream, flush=True)
            self._bar_is_open = True
        else:
            print(self._line(), file=self._stream, flush=True)

    def _line(self) -> str:
        bar = ("#" * self._share(BAR_CHARACTERS)).ljust(BAR_CHARACTERS, ".")
        count = f"{self._done:{len(str(self._total))}}/{self._total}"
        parts = [f"[{bar}] {count} {self._noun}s in {_clock_time(self._shown_s - self._start_s)}"]
        if self.remark:
            parts.append(self.remark)
        # The pace counts from the first finished movie, so that start-up does not inflate it.
        if self._first and self._done > self._first[1]:
            each_s = (self._shown_s - self._first[0]) / (self._done - self._first[1])
            parts.append(f"{each_s:.1f} s each" if each_s >= 1 else f"{each_s * 1000:.0f} ms each")
            if self._done < self._total:
                parts.append(f"{_clock_time(each_s * (self._total - self._done))} left")
        return ", ".join(parts)


def _clock_time(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds))).removeprefix("0:")
