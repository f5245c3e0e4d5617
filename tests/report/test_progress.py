import io

from relion_mc.report.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def run(stream, total, each_s, start_up_s=0.0):
    now = [0.0]
    progress = Progress(total, stream, lambda: now[0])
    now[0] += start_up_s
    for _ in range(total):
        now[0] += each_s
        progress.advance()
    progress.close()
    progress.close()
    return stream.getvalue()


def test_a_log_gets_ten_plain_lines_whose_pace_leaves_out_start_up():
    text = run(io.StringIO(), 1000, 0.03, start_up_s=10)
    assert "\r" not in text and "\x1b" not in text
    lines = text.splitlines()
    assert len(lines) == 10
    assert lines[4] == "[##########..........]  500/1000 movies in 00:25, 30 ms each, 00:15 left"
    assert lines[9] == "[####################] 1000/1000 movies in 00:40, 30 ms each"


def test_a_slow_job_logs_every_minute():
    lines = run(io.StringIO(), 400, 15).splitlines()
    assert len(lines) == 100
    assert lines[-1].endswith("in 1:40:00, 15.0 s each")


def test_a_terminal_gets_one_line():
    text = run(Terminal(), 50, 1)
    assert text.count("\n") == 1 and text.endswith("50/50 movies in 00:50, 1.0 s each\n")


def test_a_message_takes_the_bars_line_and_the_bar_follows():
    terminal = Terminal()
    Progress(2, terminal).message("WARNING: a.tif", terminal)
    first, second = terminal.getvalue().split("\n")
    assert first.endswith("\r\x1b[KWARNING: a.tif") and "0/2" in second


def test_a_growing_job_does_not_log_every_movie():
    log = io.StringIO()
    progress = Progress(0, log, lambda: 0.0)
    for _ in range(100):
        progress.add(1)
        progress.advance()
    progress.close()
    assert [line.split()[1] for line in log.getvalue().splitlines()] == ["1/1", "100/100"]


def test_no_movies_print_nothing():
    assert run(io.StringIO(), 0, 1) == run(Terminal(), 0, 1) == ""
