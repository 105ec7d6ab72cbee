"""The end of a rank that runs a script, which must not leave the others waiting."""

from __future__ import annotations

from kernelbook.cluster.comm._aborting import abort
from kernelbook.cluster.comm._call import EXIT, Call, decoded, encoded
from kernelbook.cluster.comm._channel import Channel


def take_leave(channel: Channel) -> None:
    """Answers each collective of the others with the news, until all have ended."""
    if channel.unfinished:
        abort(f"rank {channel.rank} ended with {channel.unfinished} half done")
    try:
        with Call(channel, EXIT, is_collective=False):
            while any(decoded(each).call != EXIT for each in channel.exchange(encoded(EXIT))):
                pass
    except (RuntimeError, KeyboardInterrupt) as error:
        abort(str(error) or f"rank {channel.rank} was interrupted")
