"""How the ranks' output is folded."""

import random
import re

from kernelbook.cluster._folding import Folder


def test_lines_wait_for_the_others_but_not_for_long(capsys):
    now = [0.0]
    folder = Folder(2, lambda: now[0])
    folder.write(0, "stdout", "a\nb\n")
    folder.show_due()
    assert capsys.readouterr().out == ""
    folder.write(1, "stdout", "a\n")
    folder.show_due()
    assert capsys.readouterr().out == "[ranks 0-1] a\n"
    now[0] = 5.0
    folder.show_due()
    assert capsys.readouterr().out == "[rank 0] b\n"


def test_a_progress_bar_leaves_its_last_state(capsys):
    folder = Folder(1)
    for text in ("\r10%", "\r50", "%\r100%", "\r\nnext"):
        folder.write(0, "stdout", text)
    folder.finish()
    assert capsys.readouterr().out == "[rank 0] 100%\n[rank 0] next\n"


def test_every_rank_keeps_all_its_lines_in_order(capsys):
    rng = random.Random(1)
    for _ in range(200):
        now = [0.0]
        folder, said = Folder(4, lambda now=now: now[0]), [[] for _ in range(4)]
        for _ in range(rng.randrange(30)):
            rank, line = rng.randrange(4), rng.choice("abc")
            said[rank].append(line)
            folder.write(rank, "stdout", line + "\n")
            now[0] += rng.random() / 4
            folder.show_due()
        folder.finish()
        shown = [[] for _ in range(4)]
        for who, line in re.findall(r"\[ranks? (.*)\] (.)", capsys.readouterr().out):
            for run in who.split(", "):
                for rank in range(int(run[0]), int(run[-1]) + 1):
                    shown[rank].append(line)
        assert shown == said
