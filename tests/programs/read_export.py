"""Reads an export with its real consumer's code, and prints its totals as JSON."""

import json
import pickle
import pickletools
import re
import sys

VIEWERS_OPCODES = """PROTO FRAME STOP MARK NONE NEWTRUE NEWFALSE BININT BININT1 BININT2 LONG1 BINFLOAT SHORT_BINUNICODE
BINUNICODE EMPTY_LIST LIST APPEND APPENDS EMPTY_DICT DICT SETITEM SETITEMS EMPTY_TUPLE TUPLE TUPLE1 TUPLE2 TUPLE3 MEMOIZE
LONG_BINGET BINGET""".split()


def pytorch(contents):
    import _memory_viz

    assert {code.name for code, _, _ in pickletools.genops(contents)} <= set(VIEWERS_OPCODES)
    snapshot = pickle.loads(contents)
    # Its sizes are rounded for people.
    _memory_viz._format_size = str
    trace, flames = _memory_viz.trace(snapshot), _memory_viz.memory(snapshot, format_flamegraph=lambda lines: lines)
    _memory_viz.trace_plot(snapshot)
    for protocol in range(2, 6):
        with open(f"protocol{protocol}", "wb") as again:
            pickle.dump(snapshot, again, protocol)
    return {
        "live_bytes": int(re.search(r"total_allocated: (\d+)", _memory_viz.segsum(snapshot))[1]),
        "allocations": len(re.findall(r"= \w+\[\d+:\d+\]", trace)),
        "frees": trace.count("# free completed"),
        "failed_allocations": trace.count("raise OutOfMemoryError"),
        "is_labelled": all("SIMULATED" in line for line in flames.splitlines() if "<gaps>" not in line),
    }


def perfetto(contents):
    from google.protobuf.unknown_fields import UnknownFieldSet
    from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import CounterDescriptor, Trace, TrackEvent

    tracks, levels, instants, times = {}, {}, [], []
    for packet in Trace.FromString(contents).packet:
        event, track = packet.track_event, packet.track_descriptor
        assert not any(len(UnknownFieldSet(part)) for part in [packet, event, track, track.counter, *event.debug_annotations])
        assert packet.trusted_packet_sequence_id
        times.append(packet.timestamp)
        if packet.HasField("track_descriptor"):
            tracks[track.uuid] = track
        elif event.type == TrackEvent.TYPE_COUNTER and ": live" in tracks[event.track_uuid].name:
            assert tracks[event.track_uuid].counter.unit == CounterDescriptor.UNIT_SIZE_BYTES
            levels.setdefault(event.track_uuid, []).append(event.counter_value)
        elif event.type == TrackEvent.TYPE_INSTANT and "GPU" in tracks[event.track_uuid].name:
            assert event.debug_annotations[0].name == "bytes" and event.debug_annotations[0].uint_value > 0
            instants.append(event.name.split()[0])
    assert times == sorted(times)
    on_gpus = [values for uuid, values in levels.items() if "GPU" in tracks[uuid].name]
    return {
        "peak_bytes": sum(map(max, on_gpus)),
        "live_bytes": sum(values[-1] for values in on_gpus),
        "allocations": instants.count("allocation"),
        "frees": instants.count("free"),
        "failed_allocations": instants.count("failure"),
        "is_labelled": all(track.name.startswith("SIMULATED") for track in tracks.values()),
    }


with open(sys.argv[2], "rb") as file:
    print(json.dumps({"pytorch": pytorch, "perfetto": perfetto}[sys.argv[1]](file.read())))
